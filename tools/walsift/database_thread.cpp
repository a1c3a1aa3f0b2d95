#include "database_thread.h"

#include "base/log.h"
#include "rows/source/backup_choice.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

// The backup of a database that was made before it spares the WAL in between, which may be gone.
Lsn first_commit_of(const ExportJob& job, const ScoutedDatabase& database) {
  const DecodeOptions& options = job.options.decode;
  if (!options.initial_load || options.range.start || options.range.since) return database.since;
  const SourceOptions source = unannounced(options.source);
  const WalSource wal{job.archive, job.archive.lineage(options.range.timeline), job.pool, options.memory};
  return std::max(database.since, BackupChoice(source, wal, BackupNeed::of(options)).end());
}

// A database that came after the first run's start has a start of its own, which its manifest then keeps.
// Returns where the export of such a one begins.
Lsn fit_range(ExportJob& job, const ScoutedDatabase& database) {
  CommitRange& range = job.options.decode.range;
  if (database.dropped != Lsn{}) range.end = std::min(database.dropped, range.end.value_or(kMaxLsn));
  const Folder folder(job.options.folder);
  if (path_exists(folder.manifest())) {
    ManifestReader reader(folder);
    const Manifest& manifest = reader.manifest();
    if (database.dropped != Lsn{}) range.end = std::max(range.end.value(), manifest.position.next);
    if (database.since != Lsn{}) range.start = manifest.settings.start;
    if (database.since != Lsn{} || job.since_is_relative) range.since = manifest.settings.since;
    return manifest.began;
  }
  if (database.since == Lsn{}) return {};
  const Lsn first = first_commit_of(job, database);
  if (first == database.since) {
    range.start = database.since;
    range.since.reset();
  }
  return first;
}

// A database whose export cannot be read reports that itself.
void add_namesakes(const DatabaseExport& other, Renames& renames) try {
  if (!path_exists(Folder(other.path).manifest())) return;
  ManifestReader reader{Folder(other.path)};
  for (const auto& [oid, table] : reader.manifest().tables) {
    const auto found = renames.all.lower_bound({oid});
    if (found != renames.all.end() && found->object == oid)
      renames.namesakes.emplace(std::pair(table.schema, table.source_name), oid);
  }
} catch (const Error&) {
  return;
}

void trace_names(const ExportJob& job, const DatabaseExport& target, Renames renames) {
  if (renames.all.empty()) return;
  for (const DatabaseExport& other : list_database_folders(target.path.substr(0, target.path.rfind('/')))) {
    if (other.database.since < target.database.since) add_namesakes(other, renames);
  }
  job.options.filter.trace_names(std::make_shared<const Renames>(std::move(renames)));
}

}  // namespace

ExportOptions options_of_database(ExportOptions options, const DatabaseExport& target) {
  options.folder = target.path;
  options.filter = TableFilter(options.filter.entries(), options.filter.exclusions());
  options.decode.selection = options.filter.selection();
  options.decode.source.database = target.database.name;
  options.decode.source.database_oid = target.database.oid;
  return options;
}

DatabaseThread::DatabaseThread(const ExportJob& all, const DatabaseExport& target, double stalled_since,
                               RunExportJob run, RenameWatch* renames)
    : archive_(all.archive, stop_),
      job_{.archive = archive_,
           .pool = all.pool,
           .metrics = all.metrics,
           .options = options_of_database(all.options, target),
           .since_is_relative = all.since_is_relative,
           .database = target.name,
           .stalled_since = stalled_since,
           .caught_up = &caught_up_,
           .published = &published_},
      thread_([this, target, run = std::move(run), renames] { work(target, run, renames); }) {}

DatabaseThread::~DatabaseThread() {
  stop();
  join();
}

void DatabaseThread::work(const DatabaseExport& target, const RunExportJob& run, RenameWatch* renames) {
  const LogScope scope(target.name);
  try {
    job_.options.decode.stop = &stop_;
    const Lsn first = fit_range(job_, target.database);
    if (renames != nullptr && target.database.since != Lsn{}) {
      trace_names(job_, target, renames->before(archive_, first));
      job_.options.decode.selection = job_.options.filter.selection();
    }
    outcome_.status = run(job_);
  } catch (const WaitStopped&) {
    outcome_.status = job_.options.decode.follow ? ExitStatus::kComplete : ExitStatus::kFailed;
  } catch (const std::exception&) {
    outcome_ = {ExitStatus::kFailed, std::current_exception()};
  }
  outcome_.was_stopped = stop_;
  has_ended_ = true;
}

DatabaseThread::Outcome DatabaseThread::join() {
  if (thread_.joinable()) thread_.join();
  return outcome_;
}

}  // namespace walsift
