// Sequences and their values.
//
// One that a wanted column owns is the script's own, as its table is. Any other may be shared with tables
// that are still there, so it is made only where it is missing, and else only ever moved forwards.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

struct SequenceOwner {
  Oid sequence{};
  Oid table{};
  std::int16_t column = 0;
  bool is_identity = false;
};

// Nothing unless `relation` is a sequence that a wanted column owns.
std::optional<SequenceOwner> wanted_owner(Draft& draft, Oid relation);
std::vector<SequenceOwner> owned_sequences(Draft& draft, const DraftTable& table);

// For Draft::require.
bool create_sequence(Draft& draft, Oid oid);
// "GENERATED ... AS IDENTITY (...)", which makes the sequence. It adds what must follow to the script.
std::string identity_sql(Draft& draft, const DraftTable& table, const SequenceOwner& owner);
// For tables that exist.
void advance_sequences(Draft& draft);

}  // namespace walsift
