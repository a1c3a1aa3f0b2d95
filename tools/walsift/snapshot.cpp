#include "catalog/source/snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "archive_options.h"
#include "backup_options.h"
#include "base/file.h"
#include "base/human.h"
#include "base/terminal.h"
#include "catalog/source/backup_catalog.h"
#include "catalog/table_builder.h"
#include "commands.h"
#include "name_options.h"
#include "rows/source/backup_choice.h"
#include "rows/source/source_cluster.h"
#include "storage/backup/named_backups.h"

namespace walsift {
namespace {

struct SnapshotArguments {
  std::string dsn;
  BackupOptions backups;
  std::string database;
  ArchiveArguments archive;
  std::string output;
};

std::shared_ptr<const Backup> newest_backup(const SourceOptions& source, const Archive* archive,
                                            ThreadPool& pool) {
  if (!source.backups.paths.empty()) return list_named_backups(source.backups.paths, {}).back().open();
  const WalSource wal = wal_source(*archive, std::nullopt, pool);
  return BackupChoice(source, wal, {.lsn = kMaxLsn}).open();
}

Snapshot take_snapshot(const SnapshotArguments& arguments) {
  const SourceOptions source{.backups = arguments.backups};
  if (arguments.dsn.empty() ? source.backups.paths.empty() && !names_a_repository(arguments.archive.archive)
                            : source.given()) {
    throw UsageError("a snapshot has one source", "Give either --dsn, --base-backup or a backup repository.");
  }
  if (!arguments.dsn.empty()) {
    if (arguments.archive.given() || !arguments.database.empty()) {
      throw UsageError("ARCHIVE and --dbname go with --base-backup",
                       "Name the database in the DSN, and quote that: --dsn 'host=db dbname=shop'.");
    }
    return query_snapshot(arguments.dsn);
  }
  ArchiveOptions options = arguments.archive.archive;
  options.hints.source = [&] { return cluster_of(source); };
  const auto archive = arguments.archive.given() ? std::make_unique<Archive>(options) : nullptr;
  ThreadPool pool(arguments.archive.threads);
  return snapshot_from_backup(newest_backup(source, archive.get(), pool), arguments.database, archive.get(),
                              pool);
}

ExitStatus run_snapshot(const SnapshotArguments& arguments) {
  const Snapshot snapshot = take_snapshot(arguments);
  const std::string json = snapshot_to_json(snapshot.catalog, snapshot.moment, snapshot.publications);
  if (arguments.output == "-") {
    File::standard_output().write(to_bytes(json));
  } else {
    replace_file(arguments.output, to_bytes(json));
  }
  const Catalog& catalog = snapshot.catalog;
  const auto tables = std::ranges::count_if(catalog.all<ClassRow>(),
                                            [](const auto& entry) { return is_user_table(entry.second); });
  fmt::print(stderr, "{} in database \"{}\" of PostgreSQL {}, as of {} on timeline {}\n",
             count_text(static_cast<std::uint64_t>(tables), "table"), printable(catalog.database.name),
             catalog.major, snapshot.moment.latest.text(), snapshot.moment.timeline);
  return ExitStatus::kComplete;
}

}  // namespace

void add_snapshot_command(CommandLine& command_line) {
  const auto arguments = std::make_shared<SnapshotArguments>();
  Command command =
      command_line.add("snapshot", "Save a database's catalog, which gives the WAL's rows their meaning");
  command.option("--dsn", "DSN", arguments->dsn,
                 "A running server, as psql takes it; any login role will do");
  add_backup_options(command, arguments->backups,
                     "A base backup or a stopped data directory; ARCHIVE is for one without its own WAL");
  command.option("--dbname", "NAME", arguments->database, "The database, if the backup has several");
  add_archive_arguments(command, arguments->archive);
  command.option("-o,--output", "FILE", arguments->output, "The snapshot to write; - for standard output");
  command.require("--output");
  command.on_run([arguments] { return run_snapshot(*arguments); });
}

}  // namespace walsift
