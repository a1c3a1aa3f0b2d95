// Finds the transaction that an error is about.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/explain/verdict.h"

// Finds in the publisher's archive the transaction that a subscriber or a decoder fails on.

namespace walsift {

struct FoundTransaction {
  Xid xid{};
  Lsn end;  // of its commit or prepare record, where it begins
  Timestamp time = 0;
  bool committed = true;  // or else only prepared
  Lsn previous;           // the record before `end`; not known of RowWriters
};

inline constexpr const char* kNotArchived =
    ", which this archive does not have: give the publisher's, once it has archived that segment";

// Goes on with a message that ends in the transaction's number.
void name_transaction(Verdict& verdict, const FoundTransaction& found);

std::optional<FoundTransaction> transaction_ending_at(const Evidence& known, Lsn lsn);
// The one that wrote the record at `lsn`.
std::optional<FoundTransaction> transaction_writing_at(const Evidence& known, Lsn lsn);
std::optional<FoundTransaction> transaction_with_xid(const Evidence& known, Xid xid);

struct RowWriters {
  std::vector<FoundTransaction> found;  // in the order of their commits
  Lsn start;                            // of the search
  bool complete = true;  // its table is certain, and no value that might have matched was unknown
};

// Whether the error quotes a key or a row to search for.
bool quotes_row(const LogEntry& error);
// The transactions that wrote that key or row. Needs the catalog.
RowWriters find_row_writers(const Evidence& known, const LogEntry& error);

}  // namespace walsift
