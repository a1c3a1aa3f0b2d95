// The catalog at the place where a decoder stands: how much of it is certain, which of its tables are wanted,
// and so which files a scan must follow.
#pragma once

#include <optional>
#include <set>

#include "catalog/history/roll.h"
#include "redo/scanner.h"
#include "rows/tables/schema.h"

namespace walsift {

class CurrentCatalog {
 public:
  // The tables in `followed` are as in `follow`.
  CurrentCatalog(RolledCatalog rolled, std::set<Oid> followed, const DecodeOptions& options,
                 DecodeSummary& summary);

  Catalog& catalog() { return rolled_.catalog; }
  Schema& schema() { return schema_.value(); }
  const Schema& schema() const { return schema_.value(); }
  // Rises whenever the catalog or `exact` change, but not for temporary tables.
  std::uint64_t lasting_version() const { return lasting_version_; }

  // Changing

  void apply(CatalogChange change);
  std::vector<TableTransition> settle();
  void roll_back();
  // For a transaction whose catalog changes cannot be applied. Returns the objects that it may have changed.
  std::vector<Oid> take_hidden_changes(const CommittedTransaction& transaction);
  // Says that it has followed the WAL up to `lsn`, and returns whether that has ended its doubt.
  bool reached(Lsn lsn);

  // Doubt

  bool exact() const { return !rolled_.doubt; }
  bool is_wanted(const KnownTable& known);
  bool doubts_a_wanted_table();
  // Throws, unless the catalog is to be trusted.
  void refuse_doubt(const std::string& subject);

  // Following

  FileRole role(LocalFile file);
  // The table's records are kept even while it is not selected.
  void follow(Oid table) { followed_.insert(table); }
  void unfollow(Oid table) { followed_.erase(table); }
  void follow_all(bool follows);
  bool follows_all() const { return follows_all_; }
  // The tables whose records the scanner was told to skip.
  const std::set<Oid>& skipped() const { return skipped_; }

 private:
  bool is_followed(Oid table);

  RolledCatalog rolled_;
  const DecodeOptions& options_;
  DecodeSummary& summary_;
  std::optional<Schema> schema_;
  std::optional<bool> selection_is_certain_;
  std::uint64_t lasting_version_ = 0;
  bool follows_all_ = false;
  std::set<Oid> followed_, skipped_;
};

}  // namespace walsift
