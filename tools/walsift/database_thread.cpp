#include "database_thread.h"

#include "base/log.h"
#include "rows/source/backup_choice.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

// The backup of a database that was made before it spares the WAL in between, which may be gone.
bool is_in_newest_backup(const ExportJob& job, const ScoutedDatabase& database) {
  const DecodeOptions& options = job.options.decode;
  if (!options.initial_load || options.range.start || options.range.since) return false;
  SourceOptions source = options.source;
  source.backups.on_choice = nullptr;
  const WalSource wal{job.archive, job.archive.lineage(options.range.timeline), job.pool, options.memory};
  return BackupChoice(source, wal, BackupNeed::of(options)).end() >= database.since;
}

// A database that came after the first run's start has a start of its own, which its manifest then keeps.
void fit_range(ExportJob& job, const ScoutedDatabase& database) {
  CommitRange& range = job.options.decode.range;
  if (database.dropped != Lsn{}) range.end = std::min(database.dropped, range.end.value_or(kMaxLsn));
  const Folder folder(job.options.folder);
  if (path_exists(folder.manifest())) {
    ManifestReader reader(folder);
    const Manifest& manifest = reader.manifest();
    if (database.dropped != Lsn{}) range.end = std::max(range.end.value(), manifest.position.next);
    if (database.since != Lsn{}) range.start = manifest.settings.start;
    if (database.since != Lsn{} || job.since_is_relative) range.since = manifest.settings.since;
  } else if (database.since != Lsn{} && !is_in_newest_backup(job, database)) {
    range.start = database.since;
    range.since.reset();
  }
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
                               RunExportJob run)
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
      thread_([this, target, run = std::move(run)] { work(target, run); }) {}

DatabaseThread::~DatabaseThread() {
  stop();
  join();
}

void DatabaseThread::work(const DatabaseExport& target, const RunExportJob& run) {
  const LogScope scope(target.name);
  try {
    job_.options.decode.stop = &stop_;
    fit_range(job_, target.database);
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
