// One table on one server, as a comparison asks about it and mends it.
#pragma once

#include <optional>

#include "sink/clickhouse/load_options.h"
#include "sink/compare/expiry.h"
#include "sink/compare/row_hasher.h"

namespace walsift {

// A shard, or the only server.
struct CopyServer {
  // Connects. The options are those of this shard.
  explicit CopyServer(const LoadOptions& options);

  Client client;
  Target target;
};

// Rows go to buckets by the low bits of their identity's hash.
struct Buckets {
  std::uint32_t count = 0;
  std::vector<std::uint32_t> chosen;

  std::size_t of(std::uint64_t id) const { return id & (count - 1); }
};

// These are rows of an answer, word by word.
struct BucketDigest {
  std::uint64_t bucket, rows, sum;
};
struct StoredRow {
  std::uint64_t id, hash, lsn, seq;
  std::uint8_t is_marker, is_misplaced;
  std::uint8_t is_settled = 0;  // by the comparison
  std::uint8_t unused = 0;
  std::uint32_t shard;
};
struct JudgedRow {
  std::uint64_t hash, has_expired;
};

struct RowDescription {
  std::uint64_t id = 0;
  std::string key;                 // "id = 7"
  std::vector<std::string> cells;  // the hashes of its content's columns
};

class CopyTable {
 public:
  // `position` parts the rows that are compared from the later ones. `wanted` is what an export would make.
  CopyTable(CopyServer& server, std::string name, const ComparedLayout& of, TableDefinition wanted,
            Lsn position);

  // Each is a clause, such as "the column v is missing". The questions below need a table that has none.
  const std::vector<std::string>& defects() const { return defects_; }
  // Nothing but the user can mend it.
  bool is_foreign() const { return live_ && live_->owner != wanted_.owner; }
  std::string holder() const { return live_ ? live_->holder : ""; }
  bool has_ttl() const { return !live_.value().clause("TTL").empty(); }
  // False if a row that `judge` calls expired may not be.
  bool can_tell_expiry() const { return expiry_.is_exact; }

  // With old versions and markers.
  std::uint64_t stored_rows();
  // Of the current rows from before the position.
  std::vector<BucketDigest> digests(const Buckets& buckets);
  std::vector<StoredRow> current_rows(const Buckets& buckets, std::size_t limit);
  // All versions, from before the position and from it on.
  std::vector<StoredRow> markers(const Buckets& buckets, std::size_t limit);
  std::vector<StoredRow> later_rows(std::size_t limit);
  bool has_recent_row(const std::string& condition);

  // What the table would make of these rows of the source.
  std::vector<JudgedRow> judge(const HashedRows& rows);
  std::vector<RowDescription> describe(const HashedRows& rows);
  // The newest version of each.
  std::vector<RowDescription> describe(std::span<const StoredRow> rows);

  void mend_definition();
  // It keeps those that belong to its shard.
  void insert(const HashedRows& rows);
  // Gives each a marker that outranks just that version.
  void remove(std::span<const StoredRow> rows);
  // Deletes just those versions.
  void erase(std::span<const StoredRow> rows);

 private:
  void find_defects();
  void mend_own_table();
  void prepare_expressions();
  std::string value_of(const Field& field) const;
  std::string current(const std::string& condition) const;
  std::string in_buckets(const Buckets& buckets) const;
  std::string among(std::span<const StoredRow> rows) const;
  std::string as_stored(const HashedRows& rows) const;
  std::vector<StoredRow> list(const std::string& from, std::size_t limit);
  std::vector<RowDescription> describe(const std::string& from);

  CopyServer& server_;
  const std::string name_, table_;
  const ComparedLayout& of_;
  const TableDefinition wanted_;
  const Lsn position_;
  std::optional<TableDefinition> live_;
  std::vector<std::string> defects_;

  // In SQL.
  std::string id_, hash_, misplaced_;
  std::vector<std::string> cells_;
  Expiry expiry_;
};

}  // namespace walsift
