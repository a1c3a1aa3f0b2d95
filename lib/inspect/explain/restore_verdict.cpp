#include <fmt/core.h>

#include <algorithm>

#include "inspect/explain/outlook.h"
#include "inspect/explain/verdict.h"
#include "pg/record/xlog.h"
#include "wal/reader.h"

namespace walsift {
namespace {

// pg_rewind reads back from the fork to this record. Nothing if a segment on the way is absent or damaged.
std::optional<Lsn> last_checkpoint_before(const Evidence& known, const Lineage& lineage, Lsn fork) {
  const std::uint32_t size = known.archive.identity().segment_size;
  std::optional<Lsn> checkpoint;
  for (Lsn end = fork; !checkpoint && end.value > 0;) {
    const Lsn start = round_down(Lsn{end.value - 1}, size);
    if (known.archive.find_segment(lineage, start).copies.empty()) break;
    try {
      RecordReader reader(known.archive, {.lineage = lineage, .start = start, .end = end}, known.pool);
      while (const auto chunk = reader.next()) {
        for (const RawRecord& raw : chunk->records) {
          if (raw.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(raw.info()))) checkpoint = raw.lsn;
        }
      }
    } catch (const WalError&) {
      return std::nullopt;
    }
    end = start;
  }
  return checkpoint;
}

}  // namespace

Verdict judge_rewind(const Evidence& known, const Clue& failure) {
  const Archive& archive = known.archive;
  const auto needed = failure.position(archive.identity().segment_size);
  if (!needed) {
    return {
        .code = "rewind-failed",
        .message = "pg_rewind has failed",
        .remedy =
            "Mend what the message names, and run it again. If it had begun to copy files, or the server ran "
            "with neither wal_log_hints nor checksums, rebuild the server from a new base backup."};
  }
  // The branch that is to be rewound, which is seldom the latest.
  const Timeline own = failure.timeline != 0 ? failure.timeline
                       : known.server        ? known.server->timeline
                                             : archive.lineage(known.timeline).timeline_at(*needed);
  Verdict verdict{.code = "rewind-lacks-wal",
                  .message = fmt::format("pg_rewind needs {}, which is gone from the server's pg_wal",
                                         archive.segment_name(Lineage::only(own), *needed)),
                  .remedy =
                      "Unless another archive has that WAL, rebuild this server from a new base backup. "
                      "wal_keep_size keeps enough for the next time.",
                  .lsn = needed,
                  .timeline = own};
  if (!std::ranges::binary_search(archive.timelines(), own)) {
    verdict.message += ", and the archive lacks that timeline";
    return verdict;
  }
  const Lineage lineage = archive.lineage(own);
  const Lsn fork = failure.bound.value_or(archive.lineage(known.timeline).fork_from(lineage));
  // It may have the segments after the one that it names.
  const Lsn lacking_until = round_up(*needed + 1, archive.identity().segment_size);
  const auto checkpoint = last_checkpoint_before(known, lineage, std::min(fork, lacking_until));
  const Outlook outlook =
      look_ahead(archive, own, std::min(*needed, checkpoint.value_or(*needed)), known.pool);
  if (!checkpoint || !outlook.serves(*checkpoint) || archive.find_segment(lineage, *needed).copies.empty()) {
    verdict.message +=
        ", and the archive does not have all from there back to the last checkpoint before the fork";
    verdict.fault = outlook.fault;
    return verdict;
  }
  verdict.message +=
      fmt::format(", but the archive has it, and all back to the checkpoint at {}", checkpoint->text());
  verdict.remedy = fmt::format(
      "pg_rewind has changed nothing yet. Point the server's restore_command at this archive, and run it "
      "again with "
      "--restore-target-wal. On 12, copy the segments that pg_wal lacks, from {} on, into it instead.",
      archive.segment_name(lineage, *checkpoint));
  return verdict;
}

Verdict judge_early_target(const Evidence& known, const Clue& refusal) {
  Verdict verdict{
      .code = "target-before-consistency",
      .message = "the recovery target lies before the end of the base backup, whose files may be newer",
      .remedy =
          "Restore a backup that ended before the target; `walsift verify` lists them. Or set a later "
          "target and start again: recovery_target = 'immediate' is the earliest that this backup "
          "allows."};
  if (!refusal.lsn) return verdict;
  const std::vector<BackupStatus> backups =
      verify_archive(known.archive, {.timeline = known.timeline, .start = *refusal.lsn}, known.pool).backups;
  const auto own = std::ranges::find(backups, *refusal.lsn, &BackupStatus::start);
  if (own == backups.end()) return verdict;
  verdict.lsn = own->stop;
  verdict.message += fmt::format(": it is consistent from {} on", own->stop.text());
  if (own != backups.begin()) {
    const BackupStatus& earlier = *(own - 1);
    verdict.remedy += fmt::format(" The backup before it{} ended at {}.",
                                  earlier.start_time.empty() ? "" : ", of " + earlier.start_time + ",",
                                  earlier.stop.text());
  }
  return verdict;
}

}  // namespace walsift
