// Turns a committed transaction into changes: it finds the table of each row, and announces DDL.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "base/recent_slots.h"
#include "catalog/history/ddl_classifier.h"
#include "rows/emitter.h"
#include "rows/tables/current_catalog.h"
#include "rows/tables/hypertables.h"
#include "rows/tables/shortfalls.h"

namespace walsift {

// It applies the catalog's changes interleaved with the others, and so tells inserts from rewrites by whose
// the file was at that moment.
class TransactionDecoder {
 public:
  // `empty_tables` are as in Notice::known_empty.
  TransactionDecoder(RolledCatalog rolled, std::set<Oid> empty_tables, const DecodeOptions& options,
                     Emitter& emitter, NeedSlot& needs, DecodeSummary& summary);

  FileRole role(LocalFile file) { return current_.role(file); }
  // While this is on, no table is skipped. The scan that it is turned on for must be a new one.
  void follow_all(bool follows);
  bool follows_all() const { return current_.follows_all(); }
  // Returns whether the catalog changed. After a need or an exception, call `roll_back`.
  bool decode(CommittedTransaction& transaction);
  void roll_back();
  // Between transactions: a logical message that needs no commit.
  void take_lone_message(const Record& record);

  // Says that the catalog has followed the WAL up to `lsn`.
  void reached(Lsn lsn);
  bool doubts_a_wanted_table() { return current_.doubts_a_wanted_table(); }
  void warn_if_opaque(const Table& table);

  Catalog& catalog() { return current_.catalog(); }
  const Schema& schema() const { return current_.schema(); }
  bool exact() const { return current_.exact(); }
  const std::set<Oid>& empty_tables() const { return empty_tables_; }
  // Rises whenever the catalog, `exact` or `empty_tables` change.
  std::uint64_t version() const { return version_; }
  // Rises whenever the catalog or `exact` change, but not for temporary tables.
  std::uint64_t lasting_version() const { return current_.lasting_version(); }

 private:
  // What a file's changes are, until the catalog changes.
  struct Target {
    enum class Kind : std::uint8_t { kIgnored, kCatalog, kTable, kTransient, kChunk, kBatches, kMessage };

    Kind kind = Kind::kIgnored;
    Oid catalog{};
    std::shared_ptr<const Table> table;  // for kTransient, the one that it will replace
    LocalFile toast;
    bool reuses_addresses = false;  // of rows that the sink knows by them, and that were compressed
  };
  using Targets = std::unordered_map<LocalFile, Target>;
  struct Rewrite {
    bool keeps_rows = false;  // as VACUUM FULL, CLUSTER and REPACK do
    bool announced = false;
  };
  // What is known only within one transaction.
  struct Scope {
    Lsn catalog_lsn;  // of the latest change to a definition
    DdlClassifier classifier;
    std::map<LocalFile, Rewrite> rewrites;  // by the transient table's file
    std::set<Oid> altered, swapped;
    std::set<Oid> untold;                         // tables whose definition changed unseen
    std::vector<std::pair<Oid, bool>> emptiness;  // earlier states of `empty_tables_`
  };

  std::size_t take_some(std::span<const PendingChange> changes);
  void take(const Target& target, const PendingChange& change);
  void take_row(const Target& target, const PendingChange& change);
  void take_rewritten(const Target& target, const PendingChange& change);
  void take_catalog(Oid owner, const PendingChange& change);
  void take_relation(const CatalogChange& change);
  void take_new_file(const ClassRow& table, NewFile::Cause cause);
  void take_rewrite(const ClassRow& table);
  void take_swap(Oid oid);
  void take_hidden_changes(const CommittedTransaction& transaction);

  void take_chunk_row(const Target& target, const PendingChange& change);
  void take_batch(const Target& target, const PendingChange& change);
  bool is_compression_step(Oid oid, NewFile::Cause cause);
  void guard_compressed_rows(const Table& table, Lsn lsn);
  void declare_hidden_chunks(Lsn lsn);
  CompressionWatch& compression() { return compression_ ? *compression_ : compression_.emplace(); }

  void take_message_part(const PendingChange& part);
  void tell_message(Bytes main, Lsn lsn);

  const Target& target_of(const PendingChange& change);
  const Targets::value_type& look_up(const PendingChange& change);
  Target resolve(const PendingChange& change);
  void make_logged(Oid oid, const ClassRow& successor);
  [[noreturn]] static void refuse_transient(const Table& table, const PendingChange& change);
  void refuse_unowned(const PendingChange& change);
  std::shared_ptr<const Table> wanted_table(Oid oid);

  void apply(CatalogChange change);
  void settle();
  void announce(const TableTransition& transition);
  void announce_rows(DdlAction action, const std::shared_ptr<const Table>& table, Lsn lsn);
  bool announce_moved_rows(const std::shared_ptr<const Table>& table, Lsn lsn);
  void set_empty(Oid table, bool empty);
  void forget_targets();

  CurrentCatalog current_;
  std::set<Oid> empty_tables_;
  const DecodeOptions& options_;
  Emitter& emitter_;
  NeedSlot& needs_;
  DecodeSummary& summary_;
  Shortfalls shortfalls_{options_.selection, summary_};

  std::uint64_t version_ = 0;
  Targets targets_;
  RecentSlots<const Targets::value_type*> recent_targets_;
  std::optional<Scope> scope_;
  std::optional<CompressionWatch> compression_;  // of a transaction that has touched a hypertable
  std::string message_;                          // the parts so far
  std::shared_ptr<const Encoding> message_encoding_;
  bool applies_catalog_ = true;
  bool names_changed_ = false;  // so that other views and foreign tables may be asked for
};

}  // namespace walsift
