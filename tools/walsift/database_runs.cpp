#include "database_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>

#include "archive_watch.h"
#include "base/human.h"
#include "base/log.h"
#include "database_thread.h"
#include "sink/columnar/design.h"
#include "sink/export/folder.h"
#include "sink/export/group_access.h"
#include "sink/export/later_names.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

// Of the memory. The feed also holds two segments if that is more, and the databases share the rest.
constexpr MemoryShare kFeedShare{12}, kScoutShare{13}, kDatabasesShare{75};
constexpr std::size_t kLeastDatabaseMemory = 1 << 20;
constexpr auto kSupervisionTick = 50ms;

class DatabaseRuns {
 public:
  DatabaseRuns(ExportJob all, const DatabaseChoice& choice, std::string command, RunExportJob run)
      : all_(std::move(all)),
        memory_(all_.options.decode.memory),
        follows_(all_.options.decode.follow),
        stop_(*all_.options.decode.stop),
        choice_(choice),
        command_(std::move(command)),
        run_(std::move(run)),
        folders_(all_.options.folder),
        feed_(kFeedShare.of(memory_), follows_ ? 2s : 60s),
        watch_(all_.max_silence) {
    all_.options.decode.feed = &feed_;
    std::function<void(const std::string&)>& on_choice = all_.options.decode.source.backups.on_choice;
    on_choice = [this, tell = on_choice](const std::string& text) {
      const std::lock_guard lock(mutex_);
      if (tell) tell(text);
    };
    watch_renames();
  }

  ~DatabaseRuns() {
    scout_stop_ = true;
    for (auto& [index, run] : runs_) {
      if (run.thread) run.thread->stop();
    }
    if (scout_.joinable()) scout_.join();
  }

  ExitStatus run() {
    scout_ = std::thread(
        [this, known = folders_.cluster(), options = all_.options.decode] { scout(known, options); });
    while (supervise()) {
      if (std::chrono::steady_clock::now() >= next_metrics_) write_metrics();
    }
    write_metrics();
    if (scout_error_) std::rethrow_exception(scout_error_);
    return finish();
  }

 private:
  struct Run {
    std::unique_ptr<DatabaseThread> thread;
    bool is_done = false;
    bool matches_a_table = true;
    ExitStatus status = ExitStatus::kComplete;
    std::exception_ptr error;  // until it has caught up again
    Lsn published;
    double stalled_since = 0;
    std::uint64_t failures = 0;
    Backoff pauses{1s, 5min};
  };

  bool has_hashes() const {
    const Designs* const designs = all_.options.mapping.designs.get();
    return designs != nullptr && std::ranges::any_of(designs->tables, &TableDesign::hashes);
  }

  // What a run without them has missed, no later one can make up for; its entries go by the names of then.
  void watch_renames() {
    const std::string path = Folder(all_.options.folder).internal("renames");
    if (!has_hashes() && all_.options.filter.exclusions().empty()) return remove_file(path);
    if (!has_database_folders(all_.options.folder)) remove_file(path);
    DecodeOptions options = all_.options.decode;
    options.memory = kScoutShare.of(memory_);
    options.warn = print_warning;
    renames_.emplace(path, std::move(options), all_.pool);
  }

  void keep_up_with_renames(const ScoutedCluster& cluster) {
    if (!renames_) return;
    Archive view(all_.archive, stop_);
    renames_->keep_up(view, cluster);
  }

  // The scout's thread

  void scout(ScoutedCluster known, DecodeOptions options) {
    options.stop = &scout_stop_;
    options.memory = kScoutShare.of(memory_);
    options.warn = print_warning;
    bool is_first = true;
    const ScoutListener listener{[&](const ScoutedCluster& cluster) {
                                   // The supervisor may miss this one.
                                   if (std::exchange(is_first, false)) keep_up_with_renames(cluster);
                                   const std::lock_guard lock(mutex_);
                                   news_ = cluster;
                                   changed_.notify_all();
                                 },
                                 [this](Lsn read) {
                                   const std::lock_guard lock(mutex_);
                                   if (follows_) watch_.note(read, true);
                                 }};
    std::exception_ptr error;
    try {
      scout_databases(all_.archive, options, choice_, all_.pool, std::move(known), feed_, listener);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    feed_.close();
    const std::lock_guard lock(mutex_);
    scout_error_ = error;
    scout_has_ended_ = true;
    changed_.notify_all();
  }

  // Starting and ending databases

  // Returns whether there is more to wait for.
  bool supervise() {
    std::unique_lock lock(mutex_);
    if (!news_) changed_.wait_for(lock, kSupervisionTick);
    const std::optional<ScoutedCluster> news = std::exchange(news_, std::nullopt);
    const bool is_scouting = !scout_has_ended_;
    // A follower gets no more WAL without the scout. Any other run first takes all that is sound.
    const bool ends = stop_ || (follows_ && scout_error_);
    lock.unlock();

    scout_stop_ = ends;
    if (news) take(*news);
    bool is_busy = is_scouting;
    has_later_names_ = false;
    for (auto& [index, run] : runs_) {
      if (run.thread && ends) run.thread->stop();
      if (run.thread) look_after(index, run);
      const bool is_due = !run.error || (follows_ && is_scouting && run.pauses.is_due());
      if (!run.thread && !run.is_done && !ends && is_due) is_busy |= start_or_wait(index, run);
      if (!run.thread) feed_.set_awaited(folders_.cluster().databases[index].oid, false);
      is_busy = is_busy || run.thread;
    }
    return is_busy;
  }

  void take(const ScoutedCluster& cluster) {
    std::vector<std::size_t> moved = folders_.misnamed(cluster);
    std::erase_if(moved, [this](std::size_t index) { return !runs_.contains(index); });
    interrupt(moved);
    std::map<std::size_t, std::string> names;
    for (const std::size_t index : moved) names[index] = folders_.at(index).name;
    keep_up_with_renames(cluster);
    folders_.update(cluster);
    for (const auto& [index, name] : names) note_move(index, name);
    for (std::size_t index = 0; index < cluster.databases.size(); ++index) {
      if (runs_.contains(index) || !cluster.databases[index].is_followed(choice_)) continue;
      const DatabaseExport target = folders_.at(index);
      runs_[index].is_done = target.finished_by == command_ || target.finished_by == "replay";
      if (runs_[index].is_done) continue;
      log_info("database",
               fmt::format("the database \"{}\" has the folder {}", target.database.name, target.path));
    }
    share_memory();
  }

  void note_move(std::size_t index, const std::string& earlier_name) {
    const DatabaseExport target = folders_.at(index);
    const ScoutedDatabase& database = target.database;
    all_.metrics.forget(earlier_name);
    runs_.at(index).is_done = false;
    runs_.at(index).error = nullptr;
    log_warning("database",
                database.dropped != Lsn{}
                    ? fmt::format(R"(the database "{}" was dropped at {}, and is kept as "{}")", earlier_name,
                                  database.dropped.text(), target.name)
                    : fmt::format(R"(the database "{}" was renamed to "{}")", earlier_name, target.name),
                {{"from", earlier_name}, {"to", target.name}});
  }

  // A share is fixed when a run starts, so all start again when there are too many. That leaves room for half
  // as many more.
  void share_memory() {
    std::vector<std::size_t> busy;
    for (const auto& [index, run] : runs_) {
      if (!run.is_done) busy.push_back(index);
    }
    if (busy.size() <= shares_) return;
    interrupt(busy);
    shares_ = busy.size() + busy.size() / 2 + 2;
    all_.options.decode.memory =
        std::max(kDatabasesShare.of(memory_) / shares_, std::min(memory_, kLeastDatabaseMemory));
  }

  void interrupt(const std::vector<std::size_t>& indexes) {
    for (const std::size_t index : indexes) {
      if (const auto& thread = runs_.at(index).thread) thread->stop();
    }
    for (const std::size_t index : indexes) {
      if (Run& run = runs_.at(index); run.thread) collect(index, run);
    }
  }

  bool is_new(std::size_t index) const {
    const DatabaseExport target = folders_.at(index);
    return target.database.since != Lsn{} && !path_exists(Folder(target.path).manifest());
  }

  // Any older database may be its template, whose export must first have followed the hashes and exclusions
  // to their names. False if it is held back.
  bool start_or_wait(std::size_t index, Run& run) {
    const bool needs_names = renames_ && is_new(index);
    const std::vector<ScoutedDatabase>& databases = folders_.cluster().databases;
    const Lsn since = databases[index].since;
    for (const auto& [other, theirs] : runs_) {
      if (!needs_names || theirs.is_done || databases[other].since >= since || theirs.published >= since)
        continue;
      if (theirs.thread || !theirs.error) return true;
      const Error error(fmt::format("it is held back, as it may be a copy of \"{}\", which has failed before "
                                    "it could tell what the hashed or excluded columns are called",
                                    databases[other].name),
                        "Mend that database's trouble, or leave it out of --dbname.");
      note_failure(index, run, std::make_exception_ptr(error));
      return false;
    }
    start(index, run, needs_names);
    return true;
  }

  void start(std::size_t index, Run& run, bool needs_names) {
    const DatabaseExport target = folders_.at(index);
    std::shared_ptr<const Designs>& designs = all_.options.mapping.designs;
    if (designs && !designs->tables.empty() && (needs_names || !has_later_names_)) {
      designs = with_later_names(*designs, all_.options.folder, needs_names);
      has_later_names_ = !needs_names;
    }
    feed_.set_awaited(target.database.oid, !run.error);
    run.thread = std::make_unique<DatabaseThread>(all_, target, run.stalled_since, run_,
                                                  renames_ ? &*renames_ : nullptr);
  }

  void look_after(std::size_t index, Run& run) {
    run.published = std::max(run.published, run.thread->published());
    if (run.thread->has_ended()) return collect(index, run);
    if (run.thread->has_caught_up()) clear_trouble(index, run, "");
  }

  void collect(std::size_t index, Run& run) {
    const DatabaseThread::Outcome outcome = run.thread->join();
    run.matches_a_table = run.thread->matches_a_table();
    run.published = std::max(run.published, run.thread->published());
    run.thread.reset();
    run.status = outcome.status;
    if (outcome.error) return note_failure(index, run, outcome.error);
    if (outcome.was_stopped) return;
    run.is_done = true;
    const bool is_over = folders_.cluster().databases[index].dropped != Lsn{};
    clear_trouble(index, run, is_over && outcome.status != ExitStatus::kFailed ? command_ : "");
    if (is_over) all_.metrics.forget(folders_.at(index).name);
  }

  void note_failure(std::size_t index, Run& run, const std::exception_ptr& error) {
    const LogScope scope(folders_.at(index).name);
    if (!run.error) run.stalled_since = unix_now();
    run.error = error;
    ++run.failures;
    run.pauses.postpone();
    try {
      std::rethrow_exception(error);
    } catch (const std::exception& failure) {
      log_error(failure);
      folders_.set_outcome(index, failure.what(), "");
    }
  }

  void clear_trouble(std::size_t index, Run& run, const std::string& finished_by) {
    if (std::exchange(run.error, nullptr)) {
      const LogScope scope(folders_.at(index).name);
      log_info("database", "it has caught up, after " + duration_text(unix_now() - run.stalled_since));
      run.pauses.reset();
    }
    run.stalled_since = 0;
    folders_.set_outcome(index, "", finished_by);
  }

  // Reporting

  void write_metrics() {
    next_metrics_ = std::chrono::steady_clock::now() + MetricsFile::kInterval;
    if (!all_.metrics.is_kept()) return;
    std::vector<Metric> metrics;
    for (const auto& [index, run] : runs_) {
      const DatabaseExport target = folders_.at(index);
      if (run.is_done && target.database.dropped != Lsn{}) continue;
      const std::string label = metric_label("database", target.name);
      metrics.push_back(
          {"database_up", "0 from a failure until the database has caught up", run.error ? 0.0 : 1.0, label});
      metrics.push_back({"database_failures_total", "Attempts that ended with an error",
                         static_cast<double>(run.failures), label});
    }
    {
      const std::lock_guard lock(mutex_);
      if (follows_) metrics.push_back(watch_.metric());
      metrics.push_back({"errors_total", "Errors that ended the run", scout_error_ ? 1.0 : 0.0});
    }
    all_.metrics.put("", std::move(metrics));
    all_.metrics.write();
  }

  ExitStatus finish() {
    std::size_t failed = 0, incomplete = 0, matching = 0;
    bool was_cut_short = stop_ && !follows_;
    for (const auto& [index, run] : runs_) {
      failed += run.error ? 1 : 0;
      incomplete += run.status == ExitStatus::kSomethingUnknown ? 1 : 0;
      matching += run.matches_a_table || run.error ? 1 : 0;
      was_cut_short = was_cut_short || (!run.error && run.status == ExitStatus::kFailed);
    }
    if (matching == 0 && !runs_.empty() && !stop_)
      throw UsageError("no table matches --table in any of the databases");
    log_note(fmt::format("{} in {}{}", count_text(runs_.size(), "database"), all_.options.folder,
                         failed > 0 ? fmt::format(", of which {} failed", failed) : ""));
    if (was_cut_short || (failed > 0 && !(follows_ && stop_))) return ExitStatus::kFailed;
    return failed + incomplete > 0 ? ExitStatus::kSomethingUnknown : ExitStatus::kComplete;
  }

  ExportJob all_;
  const std::size_t memory_;
  const bool follows_;
  const std::atomic<bool>& stop_;
  const DatabaseChoice& choice_;
  const std::string command_;
  const RunExportJob run_;
  DatabaseListWriter folders_;
  RecordFeed feed_;
  std::optional<RenameWatch> renames_;

  std::mutex mutex_;  // for the members up to the next blank line
  std::condition_variable changed_;
  std::optional<ScoutedCluster> news_;
  ArchiveWatch watch_;
  std::exception_ptr scout_error_;
  bool scout_has_ended_ = false;

  std::atomic<bool> scout_stop_ = false;
  std::thread scout_;
  std::map<std::size_t, Run> runs_;  // by the database's place in the cluster's list
  std::size_t shares_ = 0;
  bool has_later_names_ = false;  // they are read once for all databases that start together
  std::chrono::steady_clock::time_point next_metrics_;
};

}  // namespace

ExitStatus run_export_jobs(const ExportArguments& arguments, const ExportOptions& options,
                           const std::string& command, const RunExportJob& run) {
  const DatabaseChoice& choice = arguments.decoding.databases;
  const bool has_several = arguments.has_several_databases();
  if (has_several && choice.patterns().empty()) {
    throw UsageError(fmt::format("\"{}\" holds an export of several databases", options.folder),
                     "Choose them with --dbname.");
  }
  const auto is_elsewhere = [](const TableDesign& design) { return !design.database.empty(); };
  if (has_several && options.mapping.designs &&
      std::ranges::any_of(options.mapping.designs->tables, is_elsewhere)) {
    throw UsageError("a table's design names a database, which the tables of several databases would share",
                     "Leave `database` out of --config: each gets a ClickHouse database of its name.");
  }
  Archive archive(arguments.archive_options());
  ThreadPool pool(arguments.source.threads);
  MetricsFile metrics(arguments.metrics_path);
  if (arguments.read_group) let_group_read(options.folder, *arguments.read_group);
  const ExportJob all{
      archive, pool, metrics, options, arguments.max_silence, arguments.decoding.since_is_relative};
  return has_several ? DatabaseRuns(all, choice, command, run).run() : run(all);
}

}  // namespace walsift
