#include "inspect/verify/verification.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <ranges>

#include "base/human.h"
#include "inspect/verify/backup_reading.h"
#include "inspect/verify/health_cache.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "pg/time.h"
#include "storage/backup/named_backups.h"
#include "wal/reader.h"

namespace walsift {
namespace {

std::optional<Timestamp> time_written(RawRecord raw_record, const Major& major) {
  Record record;
  record.decode(raw_record, major);
  if (raw_record.rmgr() == Rmgr::kTransaction) {
    const XactOp op = xact_op(raw_record.info());
    return is_commit(op) || is_abort(op) ? std::optional(parse_xact_time(record)) : std::nullopt;
  }
  const XlogOp op = xlog_op(raw_record.info());
  if (op == XlogOp::kEndOfRecovery) return parse_end_of_recovery(record).time;
  return is_checkpoint(op) ? std::optional(parse_checkpoint(record).time) : std::nullopt;
}

std::optional<Timestamp> newest_time_in(const Archive& archive, const Lineage& lineage,
                                        const UnbrokenRange& stretch, ThreadPool& pool) {
  std::optional<Timestamp> newest;
  if (stretch.tally.commits > 0) newest = stretch.tally.last.time;
  ReadOptions options{.lineage = lineage,
                      .start = newest ? stretch.tally.last.lsn : stretch.begin,
                      .end = stretch.last_record + 1,
                      .rmgrs = {}};
  options.rmgrs.set(static_cast<std::size_t>(Rmgr::kXlog)).set(static_cast<std::size_t>(Rmgr::kTransaction));
  try {
    RecordReader reader(archive, std::move(options), pool);
    while (const auto chunk = reader.next()) {
      for (const RawRecord& record : chunk->records)
        newest = std::max(newest, time_written(record, *archive.identity().major));
    }
  } catch (const WalError&) {
    return newest;  // The damage has a finding of its own.
  }
  return newest;
}

// The times of files would not do: a copy renews them, and a restore command has none. The cache knows only
// the times of commits, so the end of the WAL is read again.
std::optional<Timestamp> find_last_write(const Archive& archive, const ArchiveHealth& health,
                                         ThreadPool& pool) {
  const std::vector<Lineage> lineages = health.live_lineages();
  std::optional<Timestamp> newest;
  for (const BranchHealth& branch : health.branches) {
    for (const UnbrokenRange& stretch : std::views::reverse(branch.stretches)) {
      if (stretch.tally.records == 0 || !lies_on_any(lineages, branch.lineage, stretch.begin)) continue;
      const std::optional<Timestamp> time = newest_time_in(archive, branch.lineage, stretch, pool);
      newest = std::max(newest, time);
      if (time) break;
    }
  }
  return newest;
}

void judge_age(ClusterReport& report, double max_age) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  std::string message = "the WAL has no commit or checkpoint, so it cannot show that it is recent";
  if (report.last_write) {
    const double age =
        now.count() - (static_cast<double>(*report.last_write) + kUnixMicrosAtEpoch) / kMicrosPerSecond;
    if (age <= max_age) return;
    message = fmt::format("the newest commit or checkpoint is of {}, {} ago, and --max-age allows {}",
                          timestamp_text(*report.last_write), duration_text(age), duration_text(max_age));
  }
  report.findings.push_back(
      {.code = "stale-archive",
       .lsn = report.health.branches.front().end,
       .message = std::move(message),
       .remedy =
           "Look at pg_stat_archiver and the server's log: archive_command may fail, or write elsewhere. "
           "A quiet server needs archive_timeout, and an idle one a regular `SELECT txid_current()`."});
}

// A server recycles the WAL of backups from its pg_wal, which is not meant to restore them.
bool is_only_pg_wal(const Archive& archive, const ArchiveHealth& health) {
  const auto first = archive.next_segment(health.intended(), Lsn{});
  return first && std::ranges::all_of(archive.backup_history_files(), &WalFile::in_pg_wal) &&
         std::ranges::all_of(archive.find_segment(health.intended(), *first).copies, &WalFile::in_pg_wal);
}

// `earlier` are the clusters that this one has succeeded.
void judge_recoverability(ClusterReport& report, const std::vector<const ClusterReport*>& earlier) {
  const auto& backups = report.backups;
  if (std::ranges::any_of(backups, [](const BackupStatus& b) { return b.obstacle.empty() && b.is_intended; }))
    return;
  // One fault gives one error.
  if (report.count(Severity::kError) > 0 && std::ranges::any_of(backups, &BackupStatus::meets_damage)) return;
  std::size_t known = backups.size(), restorable = report.restorable_backups();
  for (const ClusterReport* old : backups.empty() ? earlier : std::vector<const ClusterReport*>{}) {
    known += old->backups.size();
    restorable += old->restorable_backups();
  }
  if (known == 0) return;
  report.findings.push_back(
      {.severity = restorable == 0 ? Severity::kError : Severity::kWarning,
       .code = "no-restorable-backup",
       .message =
           restorable == 0
               ? fmt::format("the archive names {}, and can restore none", count_text(known, "base backup"))
           : backups.empty() ? "the archive names base backups only of the cluster before this one"
                             : fmt::format("no base backup that the archive names leads to timeline {}",
                                           report.health.intended().tip()),
       .remedy = "Take a new base backup now, and keep all WAL from its start on. One that is taken from a "
                 "standby is not named in the archive: if you rely on those, remove the old .backup files."});
}

// A recovery to `latest` takes the history files that follow its own, whoever wrote them.
void judge_foreign_histories(const Archive& archive, ClusterReport& report) {
  const Timeline next = report.health.latest + 1;
  if (!archive.foreign_histories().contains(next)) return;
  report.findings.push_back(
      {.severity = Severity::kWarning,
       .code = "foreign-history",
       .message =
           fmt::format("{} is of another cluster, and a recovery of this one to `latest` would follow it",
                       history_file_name(next)),
       .remedy = fmt::format("Move the earlier cluster's files to a folder of their own, or recover with "
                             "recovery_target_timeline = {}.",
                             report.health.latest),
       .server_log = "\"is not a child of this server's history\""});
}

bool has_committed_after(const ArchiveHealth& health, const ArchiveHealth& other) {
  const auto own = health.last_commit_before(health.intended(), kMaxLsn);
  const auto theirs = other.last_commit_before(other.intended(), kMaxLsn);
  return own && theirs && own->time > theirs->time;
}

void judge_shared_folder(ClusterReport& report, const ClusterReport& other) {
  const auto& folders = report.cluster.folders;
  const bool is_the_writer =
      other.cluster.successor == report.cluster.identity || has_committed_after(report.health, other.health);
  if (other.cluster.begin < report.cluster.end || !is_the_writer ||
      std::ranges::find_first_of(folders, other.cluster.folders) == folders.end()) {
    return;
  }
  report.findings.push_back(
      {.severity = Severity::kWarning,
       .code = "shared-folder",
       .lsn = other.cluster.begin,
       .message =
           fmt::format("from here on, the names that this cluster's segments will need are taken by {}",
                       cluster_name(other.cluster.identity)),
       .remedy = "Give each cluster a folder of its own, before archiving fails or overwrites those files."});
}

std::vector<const ClusterReport*> predecessors_of(const ClusterReport& report, const Verification& all) {
  std::vector<const ClusterReport*> earlier;
  for (const ClusterReport& other : std::views::reverse(all.clusters)) {
    const ClusterReport& later = earlier.empty() ? report : *earlier.back();
    if (other.cluster.successor == later.cluster.identity) earlier.push_back(&other);
  }
  return earlier;
}

// One Archive for each cluster, oldest first.
std::vector<std::unique_ptr<Archive>> open_each_cluster(ArchiveOptions options) {
  options.hints.any = true;
  auto newest = std::make_unique<Archive>(options);
  std::vector<std::unique_ptr<Archive>> archives;
  for (const ArchivedCluster& cluster :
       options.system_id ? std::vector<ArchivedCluster>{} : newest->clusters()) {
    if (cluster.identity == newest->identity()) continue;
    options.system_id = cluster.identity.system_id;
    archives.push_back(std::make_unique<Archive>(options));
  }
  archives.push_back(std::move(newest));
  return archives;
}

bool has_timeline(const Archive& archive, std::optional<Timeline> timeline) {
  return timeline && std::ranges::binary_search(archive.timelines(), *timeline);
}

// Each goes with its own cluster, or else with the newest, which then finds it foreign.
std::map<const Archive*, std::vector<BackupEntry>> named_backups_of(
    const std::vector<std::unique_ptr<Archive>>& archives, const std::vector<std::string>& paths) {
  std::map<const Archive*, std::vector<BackupEntry>> named;
  for (BackupEntry& entry : list_named_backups(paths, archives.back()->patience())) {
    if (archives.size() > 1) describe_backup(*entry.open(), entry);
    const auto own = std::find_if(archives.begin(), archives.end() - 1, [&](const auto& archive) {
      return archive->identity().system_id == entry.system_id;
    });
    named[own->get()].push_back(std::move(entry));
  }
  return named;
}

void judge_nothing_read(Verification& all) {
  for (const ClusterReport& report : all.clusters) {
    if (std::ranges::any_of(report.backups,
                            [](const BackupStatus& backup) { return backup.entry.has_value(); }))
      return;
  }
  all.clusters.back().findings.push_back(
      {.code = "unread-backup",
       .message = "there is no backup to read: the archive is no repository that has one",
       .remedy = "Name the repository of pgBackRest, WAL-G or Barman, or a backup with --base-backup."});
}

ArchivedCluster own_cluster(const Archive& archive) {
  for (ArchivedCluster& cluster : archive.clusters()) {
    if (cluster.identity == archive.identity()) return std::move(cluster);
  }
  return {archive.identity()};
}

}  // namespace

std::size_t ClusterReport::restorable_backups() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(backups, [](const BackupStatus& backup) { return backup.obstacle.empty(); }));
}

std::size_t Verification::count(Severity severity) const {
  std::size_t sum = 0;
  for (const ClusterReport& report : clusters) sum += report.count(severity);
  return sum;
}

Verification verify_clusters(ArchiveOptions archive_options, const VerifyOptions& options, ThreadPool& pool) {
  const auto archives = open_each_cluster(std::move(archive_options));
  const bool timeline_exists = std::ranges::any_of(
      archives, [&](const auto& archive) { return has_timeline(*archive, options.health.timeline); });
  HealthCache cache(options.health.cache_path);
  auto named = named_backups_of(archives, options.backup_paths);
  Verification all;
  for (const auto& archive : archives) {
    HealthOptions own = options.health;
    if (!has_timeline(*archive, own.timeline) && (timeline_exists || archive != archives.back()))
      own.timeline.reset();
    ArchiveHealth health = examine_archive(*archive, own, cache, pool);
    const std::vector<Lineage> live = health.live_lineages();
    ClusterReport& report = all.clusters.emplace_back(ClusterReport{
        judge_health(*archive, std::move(health), live, pool, named[archive.get()]), own_cluster(*archive)});
    check_backups(*archive, report, options.reads_backups, pool);
    if (options.max_age || options.finds_last_write)
      report.last_write = find_last_write(*archive, report.health, pool);

    // A cluster that has been replaced no longer grows, and is pruned until nothing is left of it.
    if (report.cluster.successor && archives.size() > 1) continue;
    if (!is_only_pg_wal(*archive, report.health)) judge_recoverability(report, predecessors_of(report, all));
    if (options.max_age) judge_age(report, *options.max_age);
    judge_foreign_histories(*archive, report);
  }
  cache.save();
  if (options.reads_backups) judge_nothing_read(all);
  for (ClusterReport& report : all.clusters) {
    for (const ClusterReport& other : all.clusters) judge_shared_folder(report, other);
    std::ranges::stable_sort(report.findings, {}, &Finding::severity);
  }
  return all;
}

}  // namespace walsift
