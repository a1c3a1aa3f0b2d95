// Loads an export into one shard.
#pragma once

#include "sink/clickhouse/inserter.h"
#include "sink/clickhouse/ledger.h"
#include "sink/clickhouse/load_options.h"
#include "sink/clickhouse/pruner.h"
#include "sink/clickhouse/steps.h"
#include "sink/clickhouse/tables.h"
#include "sink/export/manifest_reader.h"

namespace walsift {

// Applies an export's entries to one shard of ClickHouse, each in effect once.
//
// Rows are versioned, so a batch can be sent again as long as no later step has run. A statement can be run
// again as long as nothing at all has come after it. So the ledger is written on both sides of a statement,
// and only now and then among batches.
//
// All that is sent between two writes of the ledger reaches the server process that has the first, or else is
// refused; the loader then reads the ledger again, and goes on from there. Any call may throw Stopped.
class Loader {
 public:
  // Connects.
  Loader(LoadOptions all, std::size_t shard, Pruner& pruner);

  // Call these first, in this order. The folder need not exist before `open`.
  void prepare();      // makes the database and its ledger
  void open();         // reads the manifest
  std::string join();  // reads the ledger, and gives its uuid

  // Loads all that the manifest lists by now. False if there was nothing. If it is the `last` time, the
  // ledger is brought up to date.
  bool load(bool last);
  // Asks what must be asked before rows are sent, so that a `load` which follows at once can begin with them.
  void check_ahead();
  // The last `load` has stopped at a step that other shards must reach first.
  bool waits_for_shards() const { return waits_for_shards_; }
  // For a caller that loads again and again: how long to wait, so that the server's merges keep up.
  std::chrono::milliseconds pause() const { return pause_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct ChecksAhead {
    Clock::time_point expires;
    bool covers_tables = false;  // `busy_tables_`, besides the ledger
  };

  const Manifest& manifest() { return reader_->manifest(); }
  void read_ledger();
  void check_bookmark();
  void load_or_pass_over();
  void load_listed();
  void advance_to(const Entry& entry, bool is_sent = true);
  void report();
  void save();
  void prune();

  // In loader_batches.cpp.
  void confirm_ledger();
  void prepare_tables(std::span<const Entry> round, const std::vector<std::string>& tables);
  void load_batches();
  void forget_busy_tables();
  const std::string& insert_statement_of(const std::string& table, Oid oid);
  void watch_parts();

  // In loader_ttls.cpp.
  void check_idle_tables_if_due();
  void check_ttl(Oid oid, const std::string& name, const TableDefinition& table);
  void check_markers(const ExportedTable& record, const std::string& name, const TableDefinition& table);
  void ask_for_identity(const ExportedTable& record, const std::string& name,
                        std::vector<std::int16_t> columns);

  // In loader_steps.cpp.
  StepContext context_of(const Entry& entry);
  void skip_merged_before(const Entry& entry);
  void apply_step(const Entry& step);
  void run_plan(const Entry& step, bool may_strip = true);
  bool needs_swap(const Entry& entry);
  void swap_draft(const Entry& entry);
  void reach(std::uint32_t stage, const Entry& entry);
  bool run_observed(std::span<const Statement> statements);
  void run_counted(std::span<const Statement> statements, const Entry& step);
  bool execute(const Statement& statement);

  // In loader_deployment.cpp.
  bool move_rows(const Entry& step);
  bool excuse_from_move(const Entry& step);
  void cover_tables();
  void check_earlier_tables();
  void succeed_earlier_export();

  // In loader_losses.cpp. A table that ClickHouse has lost is asked for anew, and its entries are passed over
  // up to the one that makes it again.
  bool finds_loss(const Error& error);  // true if that explains the error
  std::string loss_at(const Entry& entry);
  void give_up(Oid table, const std::string& name, const std::string& cause);
  bool awaits_create(Oid table);
  void ask_for_reload(Oid table, const std::string& name, const std::string& cause);
  bool passes_over(const Entry& entry);
  bool does_without(const BatchMismatch& mismatch);  // true if a reload makes up for that batch
  void review_tables();

  const LoadOptions all_;  // as they were given
  LoadOptions options_;    // fitted to this shard
  Pruner& pruner_;
  const Folder folder_;
  Client client_;
  Ledger ledger_{client_, options_.target};
  TargetTables tables_{client_, options_.target};
  Inserter inserter_;
  std::map<std::string, std::string> insert_statements_;  // by table, until the next step
  std::set<std::string> busy_tables_;                     // that have had rows since the last step
  std::optional<ChecksAhead> ahead_;
  std::optional<ManifestReader> reader_;
  std::uint32_t place_ = 0;

  LedgerPosition done_, saved_;
  bool waits_for_shards_ = false, is_covered_ = false;
  bool may_meet_others_ = true;               // the tables of another export
  std::uint64_t creates_checked_ = 0;         // up to this entry
  std::optional<Clock::time_point> read_at_;  // when the ledger was read, unless it must be read again
  Clock::time_point next_save_, next_idle_check_;
  std::chrono::milliseconds pause_{0};
  LoadStatus status_;

  std::set<Oid> lost_;
  std::set<std::uint64_t> spoilt_;            // batches that are not sent
  std::map<std::string, std::string> marks_;  // of the tables that are set aside, as ClickHouse has them
  Clock::time_point next_review_;
};

}  // namespace walsift
