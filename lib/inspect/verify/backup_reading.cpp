#include "inspect/verify/backup_reading.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>

#include "base/human.h"
#include "inspect/verify/backup_pages.h"
#include "storage/repository/repository.h"

namespace walsift {
namespace {

constexpr std::size_t kBackupWalMemory = std::size_t{256} << 20;
constexpr std::size_t kPiecesAnnounced = 32;  // ahead of those that are being read
constexpr std::size_t kMaxFaultsShown = 10;   // of one backup
constexpr const char* kTakeFullBackup =
    "Take a full backup now: one that builds on this one would share the fault. Then check the storage.";

// What is wrong, if `work` throws for another reason than an outage.
std::string fault_of(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    return error.summary();
  }
}

// Backups share most of their pieces, and each is read once.
class BackupReader {
 public:
  BackupReader(const Archive& archive, ThreadPool& pool) : archive_(archive), pool_(pool) {}

  std::vector<std::string> faults_of(const BackupEntry& entry) {
    std::vector<std::string> faults;
    std::string fault = fault_of([&] {
      const BaseBackup backup(entry.open(), &archive_, pool_, kBackupWalMemory);
      const std::vector<BackupPiece> pieces = backup.files().pieces();
      read_new(backup, pieces);
      for (const BackupPiece& piece : pieces) {
        if (const std::string& known = faults_.at(piece.identity); !known.empty()) faults.push_back(known);
      }
    });
    if (!fault.empty()) faults.push_back(std::move(fault));
    return faults;
  }

 private:
  struct Outcome {
    const BackupPiece* piece;
    std::string fault;
    std::vector<BadPage> bad;
  };

  void read_new(const BaseBackup& backup, const std::vector<BackupPiece>& pieces) {
    std::vector<const BackupPiece*> unread;
    for (const BackupPiece& piece : pieces) {
      if (!faults_.contains(piece.identity)) unread.push_back(&piece);
    }
    // What is wrong with a piece is left for its reading to meet.
    const auto announce = [&](std::size_t i) {
      if (i < unread.size() && unread[i]->announce) fault_of(unread[i]->announce);
    };
    for (std::size_t i = 0; i < kPiecesAnnounced; ++i) announce(i);
    // Pieces differ greatly in size, so the queue is long enough for the threads to work past a large one.
    OrderedJobs<Outcome> jobs(pool_, 1024);
    for (std::size_t i = 0; i < unread.size(); ++i) {
      if (jobs.full()) note(backup, jobs.take());
      jobs.submit([&backup, &piece = *unread[i], &announce, i] {
        announce(i + kPiecesAnnounced);
        Outcome outcome{&piece};
        outcome.fault = fault_of([&] {
          piece.read([&](StoredContent content) { check_pages(std::move(content), backup, outcome.bad); });
        });
        return outcome;
      });
    }
    while (!jobs.empty()) note(backup, jobs.take());
  }

  void note(const BaseBackup& backup, Outcome outcome) {
    if (outcome.fault.empty()) excuse_torn_pages(backup, outcome.bad);
    if (outcome.fault.empty() && !outcome.bad.empty()) {
      const BadPage& first = outcome.bad.front();
      outcome.fault = fmt::format(
          "block {} of {} is damaged in \"{}\"{}; the server may have the same damage", first.block,
          first.file, backup.files().path(),
          outcome.bad.size() > 1 ? fmt::format(", with {}", count_text(outcome.bad.size() - 1, "other page"))
                                 : "");
    }
    faults_[outcome.piece->identity] = std::move(outcome.fault);
  }

  const Archive& archive_;
  ThreadPool& pool_;
  std::unordered_map<std::string, std::string> faults_;  // by piece; empty for a sound one
};

// One fault gives one error, with the oldest backup that has it.
void report_faults(BackupStatus& backup, const std::vector<std::string>& faults, std::set<std::string>& told,
                   VerifyReport& report) {
  if (faults.empty()) return;
  backup.obstacle = faults.front();
  if (faults.size() > 1)
    backup.obstacle += fmt::format(" (and {})", count_text(faults.size() - 1, "more fault"));
  backup.meets_damage = true;
  backup.last_commit.reset();
  backup.reaches_timeline = 0;
  std::size_t shown = 0;
  for (const std::string& fault : faults) {
    if (!told.insert(fault).second || ++shown > kMaxFaultsShown) continue;
    report.findings.push_back(
        {.code = "damaged-backup",
         .lsn = backup.start == Lsn{} ? std::nullopt : std::optional(backup.start),
         .message = fmt::format("the backup {} cannot be restored: {}", backup.label, fault),
         .remedy = kTakeFullBackup});
  }
}

// With retention-archive, pgBackRest keeps of its older backups only the segments that make each consistent.
// So all WAL before such a gap is theirs, none of theirs is missing, and a backup starts where the gap ends.
bool is_left_by_expiry(const Archive& archive, const VerifyReport& report, const Finding& gap) {
  const Lineage& lineage = report.health.intended();
  if (gap.code != "missing-segment" || !gap.lsn || gap.segment != archive.segment_name(lineage, *gap.lsn))
    return false;
  const std::uint32_t size = archive.identity().segment_size;
  const Lsn second = round_down(*gap.lsn, size) + size;
  const std::optional<Lsn> end = archive.next_segment(lineage, second);
  if (!end || *end == second) return false;  // a single file is more likely lost
  Lsn explained;
  for (const BackupStatus& backup : report.backups) {
    if (!backup.entry || backup.entry->tool != "pgBackRest" || !backup.is_intended) continue;
    const Lsn first = round_down(backup.start, size);
    if (!backup.obstacle.empty() || archive.next_segment(lineage, explained).value_or(kMaxLsn) < first)
      return false;
    if (first >= *end) return first == *end;
    explained = std::max(explained, round_up(backup.stop, size));
  }
  return false;
}

void excuse_expired_wal(const Archive& archive, VerifyReport& report) {
  for (Finding& finding : report.findings) {
    if (!is_left_by_expiry(archive, report, finding)) continue;
    finding.severity = Severity::kWarning;
    finding.code = "expired-wal";
    finding.message += ", as after pgBackRest has expired the WAL between two backups";
    finding.remedy =
        "That is right if repo-retention-archive is set. The earlier backups can be restored only to their "
        "own ends.";
  }
}

}  // namespace

void check_backups(const Archive& archive, VerifyReport& report, bool reads_files, ThreadPool& pool) {
  if (std::string fault = fault_of([&] { repository_backups(archive); }); !fault.empty()) {
    report.findings.push_back({.code = "damaged-backup",
                               .message = "the repository's backups cannot be listed: " + fault,
                               .remedy = "Put a good copy of the file in its place, or take a full backup."});
  }
  for (const auto& repository : archive.repositories()) {
    const std::string fault = fault_of([&] { repository->check_own_files(); });
    if (fault.empty()) continue;
    report.findings.push_back({.code = "damaged-backup",
                               .message = "the repository's own tool cannot recover from it: " + fault,
                               .remedy = "Put a good copy of the file in its place."});
  }
  excuse_expired_wal(archive, report);
  BackupReader reader(archive, pool);
  std::set<std::string> told;
  for (BackupStatus& backup : report.backups) {
    if (!backup.entry) continue;
    const std::optional<Error>& refusal = backup.entry->refusal;
    if (refusal && !backup.entry->is_unsupported) {
      report_faults(backup, {refusal->summary()}, told, report);
    } else if (refusal && reads_files) {
      report.findings.push_back({.code = "unread-backup",
                                 .lsn = backup.start,
                                 .message = refusal->summary(),
                                 .remedy = refusal->remedy()});
    } else if (reads_files && backup.obstacle.empty()) {
      backup.was_read = true;
      report_faults(backup, reader.faults_of(*backup.entry), told, report);
    }
  }
}

}  // namespace walsift
