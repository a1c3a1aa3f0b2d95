#include "inspect/verify/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/human.h"
#include "inspect/verify/break_finding.h"
#include "wal/reader.h"
#include "wal/slice.h"

namespace walsift {
namespace {

class FindingCollector {
 public:
  FindingCollector(const Archive& archive, VerifyReport& report, const std::vector<Lineage>& matter,
                   ThreadPool& pool)
      : archive_(archive), health_(report.health), matter_(matter), findings_(report.findings), pool_(pool) {}

  void judge_histories() {
    for (const Timeline timeline : health_.bad_histories) {
      auto finding = check_history(archive_, timeline);
      if (!finding) continue;
      const bool is_needed =
          std::ranges::any_of(matter_, [&](const Lineage& lineage) { return lineage.includes(timeline); });
      if (health_.timeline_was_named && !is_needed) finding->severity = Severity::kWarning;
      add(std::move(*finding));
    }
  }

  void judge(const BranchHealth& branch) {
    bool has_second_writer = false;
    for (const WalBreak& at : branch.breaks) {
      // Two writers that take turns break the chain each time, but are one fault.
      if (at.error.fault == Fault::kBadLink && std::exchange(has_second_writer, true)) continue;
      Finding finding = describe_break(archive_, health_, branch.lineage, at, pool_);
      finding.severity = severity_at(branch, at.error.lsn);
      add(std::move(finding));
    }
    for (const auto& [lsn, flaw] : branch.flaws) judge_flaw(branch, flaw, severity_at(branch, lsn));
    if (branch.ending) judge_ending(branch, *branch.ending, severity_at(branch, branch.ending->lsn));
    judge_settings(branch);
    judge_fork(branch);
  }

  void judge_backups(const std::vector<BackupStatus>& backups) {
    for (const BackupStatus& backup : backups) {
      if (backup.obstacle.empty() || (backup.entry && backup.entry->refusal)) continue;
      add({.severity = Severity::kWarning,
           .code = "unusable-backup",
           .segment = archive_.segment_name(Lineage::only(backup.timeline), backup.start),
           .lsn = backup.start,
           .message =
               "the base backup that starts here cannot be restored from this archive: " + backup.obstacle,
           .remedy = backup.entry ? "Rely on it only if it carries its own WAL, or else expire it."
                                  : "Rely on it only if it carries its own WAL. If it was retired, remove "
                                    "its .backup file."});
    }
  }

 private:
  // A branch's first segment repeats what lies before its fork, but is a file of its own.
  Severity severity_at(const BranchHealth& branch, Lsn lsn) const {
    const bool matters =
        !health_.timeline_was_named || lies_on_any(matter_, branch.lineage, std::max(lsn, branch.fork));
    return matters ? Severity::kError : Severity::kWarning;
  }

  void add(Finding finding) {
    const bool known = std::ranges::any_of(findings_, [&](const Finding& other) {
      return other.code == finding.code && other.segment == finding.segment && other.lsn == finding.lsn &&
             (finding.lsn || other.message == finding.message);
    });
    if (!known) findings_.push_back(std::move(finding));
  }

  void judge_flaw(const BranchHealth& branch, const WalError& flaw, Severity severity) {
    if (flaw.fault != Fault::kOversizedSegment) {
      add({.severity = Severity::kWarning,
           .code = "bad-copy",
           .segment = flaw.segment,
           .message = flaw.cause() + "; another copy was read in its place",
           .remedy = "Remove the bad copy, so that no restore_command can pick it."});
    } else if (std::ranges::none_of(branch.breaks,
                                    [&](const WalBreak& at) { return at.error.segment == flaw.segment; })) {
      Finding finding = describe_break(archive_, health_, branch.lineage, {flaw, flaw.lsn, {}}, pool_);
      finding.severity = severity;
      add(std::move(finding));
    }
  }

  // An archiver stores only finished segments, so WAL that stops inside a file is right only where a server
  // writes.
  void judge_ending(const BranchHealth& branch, const WalError& ending, Severity severity) {
    const auto files = archive_.find_segment(branch.lineage, ending.lsn).copies;
    if (ending.fault == Fault::kMissingSegment || files.empty()) return;
    if (std::ranges::all_of(files, &WalFile::may_grow)) return;
    if (LineageView{archive_, branch.lineage}.is_left_at(branch.end)) return;
    const bool in_mid_segment = ending.lsn.value % health_.identity.segment_size != 0;
    if (in_mid_segment && archive_.next_segment(branch.lineage, ending.lsn)) return;  // recycled files follow
    Finding finding = describe_break(archive_, health_, branch.lineage, {ending, branch.end, {}}, pool_);
    finding.severity = severity;
    if ((ending.fault == Fault::kBlankRecord || ending.fault == Fault::kZeroedTail) &&
        !files.front().open().compressed()) {
      finding = {
          .severity = Severity::kWarning,
          .code = "unfinished-segment",
          .segment = ending.segment,
          .lsn = ending.lsn,
          .message = "the WAL ends inside the newest segment, which has the name of a finished one",
          .remedy =
              "That is right for a copy from pg_wal. In an archive, replace it with the finished segment."};
    }
    add(std::move(finding));
  }

  // pg_upgrade runs the new server with full_page_writes off. What is left of that WAL begins a history, and
  // has no commit.
  bool is_left_by_upgrade(const BranchHealth& branch, Lsn lsn) const {
    const Lsn first_byte = round_down(lsn, health_.identity.segment_size);
    const Tally tally = health_.tally(branch.lineage, Lsn{}, lsn);
    if (first_byte != branch.begin || (tally.commits > 0 && tally.first.lsn < lsn)) return false;
    try {
      RecordReader reader(archive_, {.lineage = branch.lineage, .start = first_byte, .end = lsn + 1}, pool_);
      const auto chunk = reader.next();
      return chunk && chunk->records.front().previous().value == 0;
    } catch (const WalError&) {
      return false;
    }
  }

  void judge_settings(const BranchHealth& branch) {
    bool minimal = false, warned = false;
    for (const Milestone& milestone : health_.milestones(branch.lineage)) {
      const auto here = [&](Finding finding) {
        finding.segment = archive_.segment_name(branch.lineage, milestone.lsn);
        finding.lsn = milestone.lsn;
        if (milestone.lsn >= branch.fork) add(std::move(finding));
      };
      if (milestone.kind == Milestone::Kind::kRaisedLevel) minimal = false;
      if (milestone.kind == Milestone::Kind::kMinimalLevel && !std::exchange(minimal, true)) {
        here({.severity = severity_at(branch, milestone.lsn),
              .code = "wal-level-minimal",
              .message = "the server restarted with wal_level=minimal, which keeps bulk loads out of the WAL",
              .remedy =
                  "Take a new base backup with wal_level at replica or above, and rebuild standbys from it.",
              .server_log = "\"WAL was generated with wal_level=minimal\"; before 14 that is only a warning",
              .impact = impact_at(health_, branch.lineage, milestone.lsn, std::nullopt)});
      }
      if (milestone.kind == Milestone::Kind::kPageImagesOff && !warned &&
          !is_left_by_upgrade(branch, milestone.lsn)) {
        warned = true;
        here(
            {.severity = Severity::kWarning,
             .code = "full-page-writes-off",
             .message =
                 "full_page_writes is off here, so torn pages cannot be repaired and old rows are not logged",
             .remedy = "Turn it on if you want pg_rewind, or whole rows from walsift."});
      }
    }
  }

  void judge_fork(const BranchHealth& branch) {
    const Tally lost = health_.tally(branch.lineage, branch.fork, kMaxLsn);
    if (branch.rival == 0 || lost.commits == 0) return;
    const Timeline abandoned = branch.lineage.timeline_at(branch.fork);
    const bool has_moved_on = health_.timeline_was_named && lies_on_any(matter_, branch.lineage, branch.fork);
    add({.severity = health_.timeline_was_named ? Severity::kWarning : Severity::kError,
         .code = "divergent-timeline",
         .segment = archive_.segment_name(Lineage::only(abandoned), branch.fork),
         .lsn = branch.fork,
         .message = fmt::format("timeline {} goes on past this fork with {} that timeline {} does not have",
                                abandoned, count_text(lost.commits, "commit"), branch.rival),
         .remedy = has_moved_on
                       ? fmt::format("Timeline {0} was written after timeline {1}, so its faults are errors "
                                     "too. If the server is on it now, pass --timeline {0}.",
                                     branch.lineage.tip(), health_.intended().tip())
                       : fmt::format(
                             "Make sure that no server still writes to timeline {0}. `walsift txns ARCHIVE "
                             "--timeline {0} --start {1}` lists what is lost. If timeline {2} is the one you "
                             "mean, say so with --timeline {2}.",
                             branch.lineage.tip(), branch.fork.text(), health_.intended().tip()),
         .server_log =
             "on a server that is past the fork: \"forked off\", or \"is not a child of this server's "
             "history\"",
         .impact = impact_at(health_, branch.lineage, branch.fork, std::nullopt)});
  }

  const Archive& archive_;
  const ArchiveHealth& health_;
  const std::vector<Lineage>& matter_;
  std::vector<Finding>& findings_;
  ThreadPool& pool_;
};

}  // namespace

std::optional<Finding> check_history(const Archive& archive, Timeline timeline) {
  std::string why;
  try {
    if (archive.history(timeline) || timeline == 1) return std::nullopt;
  } catch (const Error& error) {
    why = error.summary();
  }
  const Lineage own = Lineage::only(timeline);
  const auto first = archive.next_segment(own, Lsn{});
  const bool has_older = std::ranges::any_of(archive.timelines(), [&](Timeline other) {
    return other < timeline && archive.next_segment(Lineage::only(other), Lsn{});
  });
  Finding finding{
      .severity = has_older || !why.empty() ? Severity::kError : Severity::kWarning,
      .code = "missing-history",
      .segment = first ? archive.segment_name(own, *first) : "",
      .message = fmt::format("{}, so no recovery from an earlier timeline can reach timeline {}",
                             why.empty() ? history_file_name(timeline) + " is missing" : why, timeline),
      .remedy = fmt::format("Copy {} into the archive from the pg_wal of a server on timeline {} or a later "
                            "one. Never prune history files.",
                            history_file_name(timeline), timeline),
      .server_log = why.empty() ? "no error: it stays on the older timeline, and then takes this number again"
                                : "\"could not locate a valid checkpoint record\", or a syntax error"};
  if (why.empty() && !first) {
    finding.message =
        fmt::format("{} is missing, so a recovery to `latest` stops short of the later timelines",
                    history_file_name(timeline));
    finding.remedy += " If it is gone, give recovery_target_timeline a number, and --timeline the same.";
  }
  return finding;
}

std::size_t VerifyReport::count(Severity severity) const {
  return static_cast<std::size_t>(std::ranges::count(findings, severity, &Finding::severity));
}

VerifyReport verify_archive(const Archive& archive, const HealthOptions& options, ThreadPool& pool) {
  ArchiveHealth health = examine_archive(archive, options, pool);
  const std::vector<Lineage> matter{health.intended()};
  return judge_health(archive, std::move(health), matter, pool);
}

VerifyReport judge_health(const Archive& archive, ArchiveHealth health, const std::vector<Lineage>& matter,
                          ThreadPool& pool, const std::vector<BackupEntry>& named) {
  VerifyReport report{.health = std::move(health)};
  report.backups = judge_backups(archive, report.health, named, pool);
  FindingCollector judge(archive, report, matter, pool);
  judge.judge_histories();
  for (const BranchHealth& branch : report.health.branches) judge.judge(branch);
  judge.judge_backups(report.backups);
  std::ranges::stable_sort(report.findings, {}, &Finding::severity);
  return report;
}

}  // namespace walsift
