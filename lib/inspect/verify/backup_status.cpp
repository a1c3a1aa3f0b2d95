#include "inspect/verify/backup_status.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "pg/control_file.h"
#include "redo/backup/base_backup.h"
#include "storage/repository/repository.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxBackupHistorySize = std::size_t{64} << 10;
constexpr std::size_t kBackupEndMemory = std::size_t{256} << 20;

std::optional<Lsn> lsn_field(std::string_view text, std::string_view name) {
  const std::string_view value = label_field(text, name).value_or("");
  return parse_lsn(value.substr(0, value.find(' ')));
}

// Recovery never reads these files, so one that makes no sense is passed over.
std::optional<BackupStatus> read_backup_file(const WalFile& file) {
  std::string text;
  try {
    text = without_byte_order_mark(file.read_small(kMaxBackupHistorySize));
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
  const auto start = lsn_field(text, "START WAL LOCATION:");
  const auto stop = lsn_field(text, "STOP WAL LOCATION:");
  if (!start || !stop) return std::nullopt;
  return BackupStatus{.label = std::string(label_field(text, "LABEL:").value_or("")),
                      .start_time = std::string(label_field(text, "START TIME:").value_or("")),
                      .timeline = file.name.segment.timeline,
                      .start = *start,
                      .stop = *stop};
}

std::vector<BackupStatus> find_backups(const Archive& archive, const ArchiveHealth& health) {
  std::map<std::pair<Lsn, Timeline>, BackupStatus> backups;
  for (const WalFile& file : archive.backup_history_files()) {
    if (auto backup = read_backup_file(file)) backups[{backup->start, backup->timeline}] = std::move(*backup);
  }
  for (const BranchHealth& branch : health.branches) {
    for (const Milestone& milestone : health.milestones(branch.lineage)) {
      if (milestone.kind != Milestone::Kind::kBackupEnd) continue;
      const Lsn start{static_cast<std::uint64_t>(milestone.value)};
      const Timeline timeline = branch.lineage.timeline_at(start);
      backups.try_emplace({start, timeline},
                          BackupStatus{.timeline = timeline, .start = start, .stop = milestone.lsn + 1});
    }
  }
  std::vector<BackupStatus> ordered;
  ordered.reserve(backups.size());
  for (auto& [key, backup] : backups) ordered.push_back(std::move(backup));
  return ordered;
}

// A list that cannot be read has a finding of its own.
std::vector<BackupEntry> listed_backups(const Archive& archive) try {
  return repository_backups(archive);
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  return {};
}

BackupStatus status_of(BackupEntry entry, const Archive& archive, ThreadPool& pool) {
  if (!entry.stop && !entry.refusal) {
    try {
      entry.stop = BaseBackup(entry.open(), &archive, pool, kBackupEndMemory).end();
    } catch (const Interruption&) {
      throw;
    } catch (const Error& error) {
      entry.refusal = error;
    }
  }
  const bool is_damaged = entry.refusal && !entry.is_unsupported;
  return {.label = entry.label,
          .start_time = entry.start_time,
          .timeline = entry.timeline,
          .start = entry.start,
          .stop = entry.stop.value_or(entry.start),
          .entry = entry,
          .obstacle = is_damaged ? entry.refusal->summary() : "",
          .meets_damage = is_damaged};
}

void judge(const ArchiveHealth& health, BackupStatus& backup) {
  const Lineage own = health.lineage_of(backup.timeline);
  const bool is_intended = health.intended().fork_from(own) >= backup.stop;
  backup.is_intended = is_intended;
  const Lineage& lineage = is_intended ? health.intended() : own;
  const auto extent = health.extent(lineage);
  if (!extent || backup.start < extent->first) {
    backup.obstacle = "the WAL from its start is no longer in the archive";
    return;
  }

  const WalBreak* const stop = health.next_break(lineage, backup.start);
  backup.reaches = stop != nullptr ? stop->reached : extent->second;
  backup.reaches_the_end = is_intended && stop == nullptr;
  for (const Milestone& milestone : health.milestones(lineage)) {
    if (milestone.kind == Milestone::Kind::kMinimalLevel && milestone.lsn >= backup.start &&
        milestone.lsn < backup.reaches) {
      backup.reaches = milestone.lsn;
      backup.reaches_the_end = false;
    }
  }
  if (backup.reaches < backup.stop) {
    backup.meets_damage = stop != nullptr;
    backup.obstacle =
        stop != nullptr ? fmt::format("the WAL is broken in {}, before the backup's end", stop->error.segment)
                        : "the archive ends before the backup does";
    return;
  }
  backup.reaches_timeline = lineage.timeline_at(Lsn{backup.reaches.value - 1});
  backup.last_commit = health.last_commit_before(lineage, backup.reaches);
}

}  // namespace

std::vector<BackupStatus> judge_backups(const Archive& archive, const ArchiveHealth& health,
                                        const std::vector<BackupEntry>& named, ThreadPool& pool) {
  std::vector<BackupStatus> backups;
  for (BackupEntry& entry : listed_backups(archive))
    backups.push_back(status_of(std::move(entry), archive, pool));
  // The WAL of a repository also names the backups that have failed or expired.
  if (backups.empty()) backups = find_backups(archive, health);
  for (const BackupEntry& entry : named) {
    std::erase_if(backups, [&](const BackupStatus& known) {
      return !known.entry && known.start == entry.start && known.timeline == entry.timeline;
    });
    backups.push_back(status_of(entry, archive, pool));
  }
  std::ranges::stable_sort(backups, {}, &BackupStatus::start);
  for (BackupStatus& backup : backups) {
    if (backup.obstacle.empty()) judge(health, backup);
  }
  return backups;
}

}  // namespace walsift
