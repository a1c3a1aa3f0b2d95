// What a run saves for the next one, and its stored form.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "catalog/catalog.h"
#include "rows/coverage.h"
#include "rows/decode.h"

namespace walsift {

// What ResumePoint::state holds besides the catalog.
struct ResumeFacts {
  Coverage coverage;
  FullXid near_xid{};  // gives the epoch
  std::set<Oid> empty_tables;
  ExclusionsByTable exclusions;

  bool operator==(const ResumeFacts&) const = default;
};

struct ResumeState {
  ResumeFacts facts;
  // Left out while it is in doubt, so that the next run starts from the source.
  std::optional<Catalog> catalog;
};

// Puts zeros in the place of the defaults of excluded columns, which are the values of their older rows.
// `changed` is a copy of the catalog, which is made only if there is such a default.
void withhold_defaults(const Catalog& catalog, const ExclusionsByTable& exclusions,
                       std::optional<Catalog>& changed);
// Whether the saved catalog lacks a default that is no longer excluded.
bool lacks_defaults(const ResumeState& state, const Selection& selection);

std::string encode_resume_state(const ResumeFacts& facts, const Catalog* catalog);
// `loaded_at` is as in DecodeOptions.
ResumeState decode_resume_state(std::string_view text, const std::map<Oid, Lsn>& loaded_at);

// The point from which a run goes on that also follows `tables`.
ResumePoint with_added_tables(ResumePoint point, const std::map<Oid, Lsn>& loaded_at,
                              const std::set<Oid>& tables);

}  // namespace walsift
