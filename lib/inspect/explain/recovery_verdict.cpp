#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "inspect/explain/outlook.h"
#include "inspect/explain/verdict.h"
#include "pg/time.h"

namespace walsift {
namespace {

using Kind = Clue::Kind;
using Outcome = Verdict::Outcome;

constexpr const char* kRebuild =
    "Unless another archive or server still has that WAL, rebuild this server from a new base backup. A "
    "replication slot, or a longer retention in the archive, keeps it from happening again.";

std::string fix_restore_command(const Outlook& outlook) {
  return std::string(
             "Point the server's restore_command at this archive, and try it by hand as the server's "
             "user. ") +
         (outlook.fault ? "Unless it can stream from there, it then stops at the fault below."
                        : "The server then catches up by itself, and needs no rebuild.");
}

std::string reach_text(const Outlook& outlook) {
  return outlook.end.text() +
         (outlook.last_commit ? " (last commit " + timestamp_text(outlook.last_commit->time) + ")" : "");
}

class RecoveryJudge {
 public:
  explicit RecoveryJudge(const Evidence& known)
      : known_(known),
        archive_(known.archive),
        server_(known.server),
        trouble_(known.trouble.value_or(Trouble{})) {
    // A standby's control file may show that it has got past an old message.
    const bool passed = server_ && trouble_.position && kind() <= Kind::kShortFetch &&
                        server_->applied >= *trouble_.position + segment_size();
    if (passed || (server_ && !trouble_.clue.is_trouble())) trouble_ = {};
    position_ = trouble_.position;
    timeline_ = trouble_.timeline;
    if (server_ && (!position_ || kind() == Kind::kNoCheckpoint)) position_ = server_->wal_end;
    if (server_ && timeline_ == 0) timeline_ = server_->timeline;
    choose_target();
  }

  Verdict judge() {
    if (auto verdict = other_cluster()) return *verdict;
    if (auto verdict = past_fork()) return *verdict;
    if (kind() == Kind::kPrimaryBehind || kind() == Kind::kAheadOfPrimary) return primary_behind();
    if (history_fault_ && (kind() == Kind::kBadHistory || kind() == Kind::kNoCheckpoint))
      return damaged(*history_fault_);
    if (kind() == Kind::kBadHistory) return history_not_fetched();
    if (!trouble_.clue.is_trouble() && !(server_ ? server_->recovers : position_.has_value())) {
      return verdict(Outcome::kHarmless, "no-trouble",
                     "nothing shows a trouble that the server has not got past");
    }
    return hold_against_archive();
  }

 private:
  Kind kind() const { return trouble_.clue.kind; }
  bool has_ended() const { return kind() == Kind::kOpened || kind() == Kind::kEndedEarly; }
  std::uint32_t segment_size() const { return archive_.identity().segment_size; }

  Verdict verdict(Outcome outcome, const char* code, std::string message, std::string remedy = {}) const {
    return {outcome, code, std::move(message), std::move(remedy), {}, position_, target_};
  }

  Verdict damaged(const Finding& fault) const {
    Verdict found =
        verdict(Outcome::kProblem, "archive-damaged",
                trouble_.new_timeline != 0
                    ? "the recovery took a fault in the archive for the end of the WAL, and opened too early"
                    : "the server cannot get past a fault in the archive",
                trouble_.new_timeline != 0
                    ? "Keep clients off this server. Mend the archive as below, and restore the backup again."
                    : "Mend the archive as below.");
    found.fault = fault;
    return found;
  }

  // A server looks for history files one by one, and follows the last that it finds. The timeline that it
  // opens itself did not exist while it recovered.
  void choose_target() {
    const std::vector<Timeline> timelines = archive_.timelines();
    target_ = timelines.front();
    for (const Timeline timeline : timelines) {
      if (timeline > known_.intended()) break;
      history_fault_ = history_fault_on_the_way(std::max(timeline_, target_), timeline);
      if (history_fault_ || (trouble_.new_timeline != 0 && timeline >= trouble_.new_timeline)) break;
      target_ = timeline;
    }
  }

  // A server that is told its timeline reads only that one's history file.
  std::optional<Finding> history_fault_on_the_way(Timeline from, Timeline to) const {
    if (to <= from || (known_.timeline && to != *known_.timeline)) return std::nullopt;
    return check_history(archive_, known_.timeline ? to : from + 1);
  }

  // Where the server's timeline leaves the lineage of `target`. Nothing if it does not, or the archive cannot
  // tell.
  std::optional<Lsn> parting(Timeline own, Timeline target) const {
    try {
      const Lsn fork =
          archive_.lineage(target).fork_from(own == 1 ? Lineage::only(1) : archive_.lineage(own));
      return fork == kMaxLsn || fork.value == 0 ? std::nullopt : std::optional(fork);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::optional<Verdict> other_cluster() const {
    const std::uint64_t own = server_                        ? server_->system_id
                              : kind() == Kind::kOtherSystem ? trouble_.clue.number
                                                             : 0;
    const std::uint64_t archived = archive_.identity().system_id;
    if (own == 0 || own == archived) return std::nullopt;
    return verdict(
        Outcome::kProblem, "other-cluster",
        fmt::format("the server is of system {}, but this archive is of system {}", own, archived),
        "Point it at its own cluster's archive and primary, or rebuild it from a base backup of this one.");
  }

  std::optional<Verdict> past_fork() const {
    const bool logged = kind() == Kind::kPastFork;
    if (!logged && (!server_ || trouble_.new_timeline != 0)) return std::nullopt;
    const Clue& clue = trouble_.clue;
    const Timeline newest = history_fault_ ? known_.intended() : target_;
    const Timeline target = logged && clue.target != 0 ? clue.target : newest;
    const Timeline own = logged || !server_ ? timeline_ : server_->timeline;
    const auto fork = logged && clue.bound ? clue.bound : parting(own, target);
    Lsn reached = logged ? clue.lsn.value_or(Lsn{}) : Lsn{};
    if (server_ && server_->timeline == own) reached = std::max(reached, server_->applied);
    const bool measured = fork && reached > *fork;
    if (!logged && (!measured || own >= target)) return std::nullopt;

    const std::string rival = target != own ? fmt::format("timeline {}", target) : "the primary's timeline";
    Verdict found = verdict(
        Outcome::kProblem, "past-fork",
        measured
            ? fmt::format("the server has reached {} on timeline {}, which is {} past the fork of {} at {}",
                          reached.text(), own, count_text(reached - *fork, "byte"), rival, fork->text())
            : fmt::format("the server's history has parted from that of {}", rival),
        "Stop it, and rewind it with `pg_rewind --target-pgdata=DATADIR --source-server=PRIMARY`, or rebuild "
        "it.");
    if (fork) {
      found.remedy += fmt::format(
          " First save what only it has: `walsift txns ARCHIVE DATADIR --timeline {} --start {}` lists that.",
          own, fork->text());
    }
    found.remedy += fmt::format(" If {} is a stray one, {} instead.", rival,
                                server_ && !server_->recovers ? "keep this primary and stop the other"
                                                              : "set recovery_target_timeline to 'current'");
    found.lsn = fork;
    found.timeline = target;
    return found;
  }

  Verdict primary_behind() const {
    const Clue& clue = trouble_.clue;
    return verdict(
        Outcome::kProblem, "primary-behind",
        clue.lsn && clue.bound
            ? fmt::format("the server asks for {}, but the one that it streams from has only reached {}",
                          clue.lsn->text(), clue.bound->text())
            : fmt::format(
                  "the server follows timeline {}, but the one that it streams from is on timeline {}",
                  clue.timeline, clue.target),
        "Point primary_conninfo at the server that is furthest ahead; `walsift timelines` shows the "
        "branches. If the present one is right, this server must be rewound or rebuilt.");
  }

  Verdict history_not_fetched() const {
    const Timeline wanted = trouble_.clue.target;
    if (wanted != 0 && !std::ranges::binary_search(archive_.timelines(), wanted)) {
      return verdict(Outcome::kProblem, "wal-gone", fmt::format("the archive has no timeline {}", wanted),
                     "Set recovery_target_timeline to one that `walsift timelines` lists.");
    }
    return verdict(Outcome::kProblem, "wal-available",
                   "the archive's history files are sound, so the server reads another copy, or none",
                   "Remove the history file from its pg_wal, and check its restore_command by hand.");
  }

  Verdict hold_against_archive() {
    // A message that names a segment of an abandoned branch is about that branch.
    if (const auto fork = parting(timeline_, target_); fork && trouble_.clue.segment && position_ > fork) {
      if (timeline_ < target_) target_ = timeline_;
    }
    const Lsn position = position_.value_or(Lsn{});
    // The record at which redo was done has been applied.
    const Outlook outlook = look_ahead(archive_, target_, position + (has_ended() ? 1 : 0), known_.pool);
    Verdict found = decide(outlook, position);
    if (!found.fault) found.fault = outlook.fault;
    return found;
  }

  Verdict decide(const Outlook& outlook, Lsn position) const {
    // Old bytes after the last record can look like damage, but only until streaming writes over them.
    // Until then each start of the server meets them, and may say so more than once.
    const bool is_end = kind() == Kind::kWaiting || kind() == Kind::kNoRecord ||
                        (kind() == Kind::kBadRecord && !trouble_.outlasts_streaming);
    if (trouble_.streams_again && is_end && !outlook.blocked) {
      return verdict(Outcome::kHarmless, "end-of-wal",
                     "the server came to the end of the WAL that it had, and went on by streaming");
    }
    const char* const cause = kind() == Kind::kMinimalLevel  ? "wal-level-minimal"
                              : kind() == Kind::kOtherSystem ? "foreign-system"
                                                             : "";
    if (outlook.fault && outlook.fault->code == cause) return damaged(*outlook.fault);
    if (kind() == Kind::kMinimalLevel) {
      return verdict(
          Outcome::kProblem, "wal-gone",
          "the primary ran with wal_level=minimal, so some changes never reached the WAL",
          "Rebuild this server from a base backup that is taken with wal_level at replica or above.");
    }
    if (kind() == Kind::kOtherSystem) {
      return verdict(Outcome::kProblem, "other-cluster",
                     "the server was given another cluster's WAL, but not by this archive",
                     "Check where its primary_conninfo and restore_command point.");
    }
    if (!position_) {
      if (outlook.fault && kind() == Kind::kEndedEarly) return damaged(*outlook.fault);
      return verdict(Outcome::kUndecided, "undecided", "the message does not say where the server stands",
                     "Give its whole log, or its data directory with --data-dir.");
    }
    if (position < outlook.begin) {
      return verdict(Outcome::kProblem, "wal-gone",
                     fmt::format("the server needs {}, but the archive has nothing before {}",
                                 archive_.segment_name(outlook.lineage, position),
                                 archive_.segment_name(outlook.lineage, outlook.begin)),
                     kRebuild);
    }
    if (outlook.blocked && outlook.fault) {
      if (kind() != Kind::kRemoved || outlook.fault->code != "missing-segment")
        return damaged(*outlook.fault);
      return verdict(
          Outcome::kProblem, "wal-gone",
          fmt::format("the primary has removed the WAL, and the archive lacks {}", outlook.fault->segment),
          kRebuild);
    }
    if (kind() == Kind::kShortFetch) return short_fetch(outlook, position);
    if (has_ended() ? outlook.ahead.commits > 0 : outlook.serves(position)) return available(outlook);
    if (history_fault_) return damaged(*history_fault_);
    return at_the_end(outlook, position);
  }

  Verdict available(const Outlook& outlook) const {
    const Lsn reach = outlook.fault && outlook.fault->impact ? outlook.fault->impact->reaches : outlook.end;
    const std::string offer = fmt::format("the archive has {}, and is sound from there to {}",
                                          archive_.segment_name(outlook.lineage, position_.value_or(Lsn{})),
                                          outlook.fault ? reach.text() : reach_text(outlook));
    if (has_ended()) {
      return verdict(
          Outcome::kProblem, "ended-early",
          fmt::format("the recovery ended with {} still ahead: {}",
                      count_text(outlook.ahead.commits, "commit"), offer),
          "Unless that was meant, keep clients off this server, make its restore_command deliver from "
          "this archive, and restore the backup again.");
    }
    if (!trouble_.clue.is_trouble()) {
      if (outlook.fault) return damaged(*outlook.fault);
      if (known_.streams || outlook.ahead.commits == 0 || (server_ && server_->is_backup))
        return verdict(Outcome::kHarmless, "no-trouble", "the server can catch up: " + offer);
      return verdict(Outcome::kUndecided, "wal-available",
                     fmt::format("the server is {} behind, and nothing shows that it is catching up: {}",
                                 count_text(outlook.ahead.commits, "commit"), offer),
                     "That is harmless if `SELECT pg_last_wal_replay_lsn()` moves on. If not: " +
                         fix_restore_command(outlook));
    }
    const bool may_be_end = kind() == Kind::kNoRecord || kind() == Kind::kBadRecord;
    if (may_be_end && !trouble_.repeated && trouble_.messages.size() == 1) {
      return verdict(Outcome::kUndecided, "wal-available", "the server's own WAL ended here, but " + offer,
                     "That is harmless if it has gone on since. If not: " + fix_restore_command(outlook));
    }
    if (kind() == Kind::kBadRecord) {
      return verdict(Outcome::kProblem, "wal-available", "the server has read a bad copy: " + offer,
                     "Move that segment out of its pg_wal. " + fix_restore_command(outlook));
    }
    return verdict(Outcome::kProblem, "wal-available", "what the server asks for is here: " + offer,
                   fix_restore_command(outlook));
  }

  Verdict short_fetch(const Outlook& outlook, Lsn position) const {
    return verdict(
        Outcome::kProblem, "short-fetch",
        fmt::format("restore_command delivered {} with the wrong size, {}",
                    archive_.segment_name(outlook.lineage, position),
                    outlook.serves(position) ? "but the archive's copy is whole and sound"
                                             : "and this archive does not have it"),
        "Run restore_command by hand for that file. It must inflate what is compressed, and fail when a "
        "transfer breaks off or the disk is full (in a pipe, set pipefail). The archiver should copy under "
        "another name and then rename. Then start the server again: it needs no new restore.");
  }

  Verdict at_the_end(const Outlook& outlook, Lsn position) const {
    const std::string ending = "the archive ends at " + reach_text(outlook);
    const std::string lacking = archive_.segment_name(outlook.lineage, std::max(position, outlook.end));
    if (kind() == Kind::kRemoved || kind() == Kind::kNoCheckpoint) {
      return verdict(Outcome::kProblem, "wal-gone",
                     fmt::format("the server needs {}, but {}", lacking, ending),
                     std::string("Find out why archiving has stopped. ") + kRebuild);
    }
    if (kind() == Kind::kEndedEarly) {
      return verdict(
          Outcome::kProblem, "ended-early", "the recovery needs more WAL than there is: " + ending,
          fmt::format(
              "Add {} and what follows from the primary's pg_wal, or choose an earlier target or backup.",
              lacking));
    }
    if (kind() == Kind::kBadRecord) {
      return verdict(
          Outcome::kUndecided, "undecided", "that WAL is not archived yet: " + ending,
          "A half-written record at the end of pg_wal is harmless if the server goes on. If the message "
          "repeats, move that segment out of its pg_wal so that it is fetched again.");
    }
    return verdict(Outcome::kHarmless, "end-of-wal", "the server has received all that there is: " + ending);
  }

  const Evidence& known_;
  const Archive& archive_;
  const std::optional<DataDirectory>& server_;
  Trouble trouble_;
  std::optional<Lsn> position_;
  Timeline timeline_ = 0, target_ = 0;
  std::optional<Finding> history_fault_;
};

}  // namespace

Verdict judge_recovery(const Evidence& known) { return RecoveryJudge(known).judge(); }

}  // namespace walsift
