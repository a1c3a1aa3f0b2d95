#include "replay_job.h"

#include "export_report.h"
#include "load_report.h"
#include "sink/clickhouse/resumed_start.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

// ClickHouse takes about as long for a small insert as for a large one, and each checkpoint has a file for
// each changed table. So while this many entries wait, a further checkpoint would only add to the work.
constexpr std::uint64_t kEntriesThatHoldBack = 200;
// Then the WAL is let go, and the rows are on disk.
constexpr auto kLongestHoldBack = std::chrono::seconds(30);
// A follower also waits for a loader that has any entries left, but only for this long.
constexpr auto kShortHoldBack = std::chrono::seconds(3);
// The loader asks for a table again if it is gone from ClickHouse, which the export may be too late to hear.
constexpr int kReplayRounds = 3;

// Passes each checkpoint on to the loader, and the loader's failure back to the export.
class Replay final : public ExportReport {
 public:
  Replay(const ExportJob& job, const LoadOptions& load, BackgroundLoader::Prelude prelude)
      : ExportReport(job, true), target_(load.target), loader_(load, std::move(prelude)) {
    const bool exists = path_exists(Folder(job.options.folder).manifest());
    // A design that ClickHouse has refused may just have been mended, and the loader must see that.
    awaits_checkpoint_ = exists && job.options.mapping.designs != nullptr;
    if (exists && !awaits_checkpoint_) wake_loader();
  }

  void progress(const ExportStatus& status) override {
    loader_.check();
    loading_.poll();
    ExportReport::progress(status);
  }

  void checkpoint_nears() override { loader_.alert(); }

  void checkpoint(const ExportStatus& status) override {
    last_checkpoint_ = std::chrono::steady_clock::now();
    if (std::exchange(awaits_checkpoint_, false)) wake_loader();
    if (job().is_alone() || status.counts.files + status.counts.steps > 0) loader_.wake();
    ExportReport::checkpoint(status);
  }

  bool holds_back() override {
    const BackgroundLoader::Status status = loader_.status();
    if (awaits_checkpoint_ || tally().last_entry() <= status.load.entry) return false;
    const auto waited = std::chrono::steady_clock::now() - last_checkpoint_;
    if (tally().last_entry() - status.load.entry >= kEntriesThatHoldBack) return waited < kLongestHoldBack;
    return job().options.decode.follow && status.has_position && status.trouble.empty() &&
           waited < kShortHoldBack;
  }

  ExitStatus run_both() {
    DecodeSummary summary;
    try {
      summary = run();
      if (awaits_checkpoint_) wake_loader();
    } catch (const Error& error) {
      load_what_is_published(error);
      throw;
    }
    try {
      loading_.wait(true, [this] { update_metrics_if_due(); });
    } catch (const Error&) {
      note_failure();
      throw;
    }
    const DecodeOptions& decode = job().options.decode;
    const ExitStatus status = finish(summary);
    const bool is_whole = loading_.finish(target_) && !*decode.stop;
    return is_whole || decode.follow ? status : ExitStatus::kFailed;
  }

 private:
  // One of several databases gets none in ClickHouse until it has a table.
  void wake_loader() {
    if (job().is_alone() || tally().last_entry() > 0) loader_.wake();
  }

  void load_what_is_published(const Error& export_error) {
    try {
      if (awaits_checkpoint_) wake_loader();
      loading_.wait(false);
    } catch (const Error& error) {
      if (error.summary() != export_error.summary()) report().warn(error.summary());
    }
  }

  void look_at_loader() override {
    if (const BackgroundLoader::Status status = loader_.status(); status.has_position)
      tally().set_loaded(status.load.entry);
  }

  void add_metrics(std::vector<Metric>& metrics) const override {
    const BackgroundLoader::Status status = loader_.status();
    const auto number = [](std::uint64_t value) { return static_cast<double>(value); };
    metrics.insert(
        metrics.end(),
        {{.name = "load_lag_seconds",
          .help = "How long the oldest batch or step that ClickHouse lacks has been published",
          .value = tally().oldest_waiting().second,
          .is_age = true},
         {"loaded_lsn", "The commit of the last batch or step in ClickHouse", number(status.load.lsn.value)},
         {"loaded_rows_total", "Rows that ClickHouse has confirmed", number(status.load.rows)},
         {"load_retries_total", "Requests to ClickHouse that failed and were repeated",
          number(status.retries)}});
  }

  const Target target_;
  BackgroundLoader loader_;
  bool awaits_checkpoint_ = false;
  LoadReport loading_{loader_, report()};
  std::chrono::steady_clock::time_point last_checkpoint_ = std::chrono::steady_clock::now();
};

}  // namespace

ExitStatus run_replay_job(const ExportJob& job, const LoadOptions& load) {
  const std::atomic<bool>& stop = *job.options.decode.stop;
  LoadOptions own = load;
  own.folder = job.options.folder;
  own.runs_with_export = true;
  own.connection.stop = [&stop] { return stop.load(); };
  if (!job.is_alone()) own.target.database = job.database;
  const BackgroundLoader::Prelude prelude = job.is_alone() ? nullptr : prelude_within(load.folder);
  ExportJob round = job;
  round.options.load_at = take_up_loaded_tables(job.archive, job.options, own, job.pool);
  for (int count = 1;; ++count) {
    const ExitStatus status = Replay(round, own, prelude).run_both();
    if (status == ExitStatus::kFailed || reload_requests(Folder(own.folder)).empty()) return status;
    if (stop || count == kReplayRounds) {
      print_warning("a table is still to be filled again; the same command does that");
      return ExitStatus::kSomethingUnknown;
    }
    round.options.reload.clear();
  }
}

}  // namespace walsift
