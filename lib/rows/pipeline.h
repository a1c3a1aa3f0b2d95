// Turns the WAL of one database into changes for a sink, a step at a time.
//
// A step that lacks something returns a need, and has then given out nothing of the transaction at hand that
// it could hold back. Once the need is met, the next step scans again from where the planner says, and passes
// over the commits that are done.
#pragma once

#include <optional>

#include "rows/planner.h"
#include "rows/progress.h"
#include "rows/settings_watch.h"
#include "rows/source/sources.h"
#include "rows/transaction_decoder.h"
#include "rows/values/value_supply.h"

namespace walsift {

// All of these outlive the pipeline.
struct PipelineContext {
  const WalSource& wal;
  WalMap& map;
  Sources& sources;
  const DecodeOptions& options;
  ChangeSink& sink;
  DecodeSummary& summary;
};

struct PipelineStart {
  Planner planner;
  Progress progress;
  Lsn end = kMaxLsn;   // of the range
  FullXid near_xid{};  // gives the epoch until a checkpoint does
  bool loads_rows = false;
  bool watches_database = true;  // its drop, or another one's taking its name, ends the run
};

class Pipeline final : ScanHandler {
 public:
  Pipeline(const PipelineContext& context, PipelineStart start);

  // Comes before all else. The catalog reflects just the commits before `next`.
  void set_catalog(RolledCatalog rolled, std::set<Oid> empty_tables = {});
  bool doubts_a_wanted_table() { return decoder().doubts_a_wanted_table(); }
  // For a first run: takes what later ones will need from the base backup.
  void take_from_backup();
  DecodeStart describe_start();

  // Starts a scan if there is none. It gathers the values before the rows, and does the initial load.
  [[nodiscard]] std::optional<Need> start_scan();
  // The same, and then it goes on up to `end`, or to the end of the WAL. Damage is thrown.
  [[nodiscard]] std::optional<Need> advance(Lsn end);

  // For a caller with a reader of its own. This starts a scan that reads nothing, and wants the records from
  // `position` on.
  void await_records();
  // Passes over the records before `position`.
  [[nodiscard]] std::optional<Need> feed(const std::shared_ptr<const RecordChunk>& records);
  // Does the initial load, once it has been fed the records before `next`.
  [[nodiscard]] std::optional<Need> load_rows();
  bool can_meet(const Need& need) { return planner_.can_meet(need, scan_state()); }

  // Gives up the scan, and takes back the transaction at hand. False if a part of that has left, or the sink
  // has failed, so that no position can be saved before a scan has finished it.
  bool abandon_scan();
  // The same, and plans the next scan. False if none can meet the need.
  bool meet(const Need& need);

  // Holds nothing back, as the next step may be long in coming.
  void flush();
  // Lets the WAL before the restart point go, and saves the position if the sink asks for that.
  void rest();
  void save();
  // After any run. Throws if it was stopped within an initial load that no later run can finish.
  void check_load() const;
  // After a run that has got to its end.
  void finish() { values_.finish(); }

  Lsn next() const { return progress_.next(); }
  // From where the scan goes on.
  Lsn position() const { return scanner_ ? scanner_->position() : planner_.plan().values_from; }
  // Before this, its files were a template's. 0 if no such copy is known.
  Lsn copied_at();
  Lsn end() const { return end_; }
  void set_end(Lsn end) { end_ = end; }
  Witnesses& witnesses() { return progress_.witnesses(); }
  // Whether the user or the sink wants no more.
  bool is_ending() const;
  // The same, but a transaction that a need has interrupted is finished first.
  bool stop_requested() const { return interrupted_ == Lsn{} && is_ending(); }

 private:
  FileRole role(LocalFile file) override;
  void commit(CommittedTransaction& transaction) override;
  void overwrite(const Record& record, LocalFile file) override;
  void lone_message(const Record& record) override;
  void observe(const Record& record) override;
  void observe_shared(const Record& record) override;
  void ended(const XactEnd& end, Lsn lsn, bool committed) override;
  void pause() override;

  Scanner& scanner() { return scanner_.value(); }
  TransactionDecoder& decoder() { return decoder_.value(); }
  ScanState scan_state() const;
  void open_scanner();
  void begin_rows();
  void feed_up_to(const std::shared_ptr<const RecordChunk>& records, Lsn end);
  void load();
  Lsn archive_end();
  void take_template(Lsn copied);
  bool decode(CommittedTransaction& transaction);

  const PipelineContext context_;
  const DecodeOptions& options_;
  Planner planner_;
  Progress progress_;
  Lsn end_;
  const FullXid near_xid_;
  const bool watches_database_;
  bool load_pending_;

  NeedSlot needs_;
  ValueSupply values_;
  Emitter emitter_;
  SettingsWatch settings_;
  std::optional<TransactionDecoder> decoder_;
  Lsn named_at_;     // as in RolledCatalog
  Lsn interrupted_;  // the commit whose transaction was begun and is not done; 0 for none
  std::pair<std::uint64_t, Timeline> viewed_;  // the listing and the timeline that the next is of
  Lsn archive_end_;

  // These are of one scan.
  enum class Phase : std::uint8_t { kAbandoned, kValues, kRows };
  Phase phase_ = Phase::kAbandoned;
  std::optional<Scanner> scanner_;
  std::optional<DatabaseWatch> database_;
  std::size_t moves_known_ = 0;  // when it began
};

}  // namespace walsift
