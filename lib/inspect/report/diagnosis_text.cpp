#include "inspect/report/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "inspect/common/paragraphs.h"
#include "pg/time.h"

namespace walsift {
namespace {

std::string cluster_text(const ClusterIdentity& identity) {
  return fmt::format("PostgreSQL {}, system {}, segments of {}", identity.major->number,
                     identity.system_id == 0 ? "unknown" : std::to_string(identity.system_id),
                     size_text(identity.segment_size));
}

std::string reach_text(Lsn lsn, const std::optional<CommitMark>& last_commit) {
  return lsn.text() + (last_commit ? ", last commit " + timestamp_text(last_commit->time) : "");
}

void print_finding(Paragraphs& out, const Finding& finding) {
  const bool is_error = finding.severity == Severity::kError;
  out.heading(is_error ? Color::kRed : Color::kYellow, (is_error ? "error: " : "warning: ") + finding.code,
              fmt::format("{}{}{}{}", finding.segment.empty() ? "" : " in ", finding.segment,
                          finding.lsn ? " at " : "", finding.lsn ? finding.lsn->text() : ""));
  out.item("cause", finding.message);
  if (const auto& impact = finding.impact) {
    out.item("replays up to", reach_text(impact->reaches, impact->last_commit));
    if (impact->readable_again) out.item("readable again", "from " + impact->readable_again->text());
    out.item("stranded", count_text(impact->stranded_commits, "commit"));
  }
  out.item("a server logs", finding.server_log);
  out.item("remedy", finding.remedy);
}

void print_backup(Paragraphs& out, const BackupStatus& backup) {
  const bool usable = backup.obstacle.empty();
  out.heading(!usable                  ? Color::kRed
              : backup.reaches_the_end ? Color::kGreen
                                       : Color::kYellow,
              "backup", fmt::format(" from {} on timeline {}", backup.start.text(), backup.timeline));
  out.item("label", backup.label);
  out.item("started", backup.start_time);
  if (backup.entry && usable) out.item("files", backup.was_read ? "sound" : "not read; --backups reads them");
  if (usable) {
    out.item(
        "restorable to",
        fmt::format("{} ({} timeline {})", reach_text(backup.reaches, backup.last_commit),
                    backup.reaches_the_end ? "the end of" : "short of the end; on", backup.reaches_timeline));
  }
  out.item("not restorable", backup.obstacle);
  out.gap();
}

void print_summary(Paragraphs& out, const ClusterReport& report) {
  const ArchiveHealth& health = report.health;
  out.item("cluster", cluster_text(health.identity));
  const Tally all = health.total();
  out.item("checked", fmt::format("{}{}, {}, {}", count_text(health.segments, "segment"),
                                  health.cached_segments == 0
                                      ? ""
                                      : fmt::format(" ({} unchanged)", count_text(health.cached_segments)),
                                  count_text(all.records, "record"), count_text(all.commits, "commit")));
  if (const auto extent = health.extent(health.intended())) {
    out.item(fmt::format("timeline {}", health.intended().tip()),
             fmt::format("{} to {}", extent->first.text(),
                         reach_text(extent->second, health.last_commit_before(health.intended(), kMaxLsn))));
  }
  if (report.cluster.successor) out.item("succeeded by", cluster_name(*report.cluster.successor));
}

void print_slot(Paragraphs& out, const SlotStatus& status) {
  const ReplicationSlot& slot = status.slot;
  out.heading(slot.lost ? Color::kRed : Color::kGreen, slot.lost ? "lost slot" : "slot",
              fmt::format(" {} ({})", slot.name, slot.logical ? "logical" : "physical"));
  if (!slot.lost) {
    out.item("holds back",
             slot.restart ? fmt::format("{}, from {}", size_text(status.held_bytes), slot.restart->text())
                          : "nothing");
  }
  if (slot.confirmed) out.item("confirmed", slot.confirmed->text());
  if (slot.needs_from()) {
    out.item("the archive",
             status.archived ? "has the WAL that it needs" : "lacks some of the WAL that it needs");
  }
}

void print_verdict(Paragraphs& out, const Explanation& explanation) {
  using enum Verdict::Outcome;
  const Verdict& verdict = explanation.verdict;
  const bool harmless = verdict.outcome == kHarmless, problem = verdict.outcome == kProblem;
  out.heading(harmless  ? Color::kGreen
              : problem ? Color::kRed
                        : Color::kYellow,
              (harmless  ? "harmless: "
               : problem ? "problem: "
                         : "unsure: ") +
                  verdict.code,
              verdict.lsn ? " at " + verdict.lsn->text() : "");
  for (const std::string& message : verdict.messages) out.item("the log says", message);
  if (const auto& server = explanation.server) {
    out.item("the server", fmt::format("is {} on timeline {}, with WAL up to {}",
                                       server->recovers ? "recovering" : "a primary", server->timeline,
                                       server->wal_end.text()));
  }
  out.item("verdict", verdict.message);
  out.item("remedy", verdict.remedy);
  for (const std::string& message : verdict.also) out.item("also open", message);
  if (!verdict.commands.empty()) out.gap();
  for (const std::string& command : verdict.commands) out.line("    " + command);
}

std::string wal_text(const TimelineInfo& info) {
  if (!info.wal) return "no WAL in the archive";
  std::string text = fmt::format("WAL {} to {}, {}", info.wal->first.text(), info.wal->second.text(),
                                 count_text(info.tally.commits, "commit"));
  if (info.tally.commits > 0) text += ", the last " + timestamp_text(info.tally.last.time);
  return text;
}

class TreeDrawing {
 public:
  TreeDrawing(const TimelineTree& tree, Palette palette) : tree_(tree), palette_(palette) {}

  std::string draw() {
    text_ = cluster_text(tree_.identity) + "\n\n";
    for (const TimelineInfo& info : tree_.timelines) {
      if (info.parent == 0) draw(info, "", "");
    }
    for (const TimelineInfo& info : tree_.timelines) {
      if (info.abandoned_from) suggest_listing(info, *info.abandoned_from);
    }
    if (tree_.damaged)
      text_ += "\nSome WAL is missing or damaged, so the counts may be too low: run `walsift verify`.\n";
    return text_;
  }

 private:
  // A primary that fails seldom gets to archive its last segment, so a count of none proves nothing.
  void suggest_listing(const TimelineInfo& info, Lsn fork) {
    text_ += fmt::format(
        "\nThe last commits of timeline {0} may be only in the old primary's data directory. Copy its "
        "pg_wal\n"
        "before you rewind or rebuild it. To list what was lost with timeline {0}:\n"
        "  walsift txns ARCHIVE OLD_PRIMARY_DATADIR --timeline {0} --start {1}\n",
        info.timeline, fork.text());
    if (info.abandoned.commits == 0) return;
    text_ +=
        fmt::format("or, for what the archive has of it:\n  walsift txns ARCHIVE --timeline {} --start {}\n",
                    info.timeline, fork.text());
  }

  std::string title(const TimelineInfo& info) const {
    std::string text = palette_.paint(info.intended ? Color::kGreen : Color::kYellow,
                                      fmt::format("timeline {}", info.timeline));
    if (info.parent != 0) text += ", forked at " + info.fork.text();
    if (info.fork_time) text += " on " + timestamp_text(*info.fork_time);
    if (info.timeline == tree_.latest) text += palette_.paint(Color::kBold, "  <- latest");
    if (info.timeline == tree_.intended && info.timeline != tree_.latest) {
      text += tree_.timeline_was_named ? "  <- --timeline" : "  <- newest, but hidden from `latest`";
    }
    return text;
  }

  void draw(const TimelineInfo& info, const std::string& lead, const std::string& indent) {
    std::vector<const TimelineInfo*> children;
    for (const TimelineInfo& other : tree_.timelines) {
      if (other.parent == info.timeline) children.push_back(&other);
    }
    std::ranges::stable_sort(children, {}, &TimelineInfo::fork);

    text_ += lead + title(info) + '\n';
    const auto detail = [&](const std::string& line) {
      text_ += indent + (children.empty() ? "   " : "│  ") + line + '\n';
    };
    if (!info.reason.empty() && info.reason != "no recovery target specified") {
      detail("recovery stopped " + printable(info.reason));
    }
    detail(wal_text(info));
    if (info.history_missing) detail(palette_.paint(Color::kRed, "its history file is missing or unusable"));
    if (info.abandoned.commits > 0 && info.abandoned_from) {
      detail(palette_.paint(
          Color::kRed,
          fmt::format("{} abandoned from {} on, the first {}", count_text(info.abandoned.commits, "commit"),
                      info.abandoned_from->text(), timestamp_text(info.abandoned.first.time))));
    }
    for (const TimelineInfo* child : children) {
      const bool last = child == children.back();
      draw(*child, indent + (last ? "└─ " : "├─ "), indent + (last ? "   " : "│  "));
    }
  }

  const TimelineTree& tree_;
  Palette palette_;
  std::string text_;
};

}  // namespace

std::string verify_text(const Verification& verification, Palette palette) {
  Paragraphs out(palette);
  const bool is_several = verification.clusters.size() > 1;
  for (const ClusterReport& report : verification.clusters) {
    if (is_several && !(report.findings.empty() && report.backups.empty())) {
      out.heading(Color::kBold, cluster_name(report.health.identity), "");
      out.gap();
    }
    for (const Finding& finding : report.findings) {
      print_finding(out, finding);
      out.gap();
    }
    for (const BackupStatus& backup : report.backups) print_backup(out, backup);
  }

  const std::size_t errors = verification.count(Severity::kError);
  out.heading(errors == 0 ? Color::kGreen : Color::kRed, errors == 0 ? "sound" : "damaged",
              fmt::format(": {}, {}", count_text(errors, "error"),
                          count_text(verification.count(Severity::kWarning), "warning")));
  for (const ClusterReport& report : verification.clusters) {
    if (&report != &verification.clusters.front()) out.gap();
    print_summary(out, report);
  }
  return out.text();
}

std::string explain_text(const Explanation& explanation, Palette palette) {
  Paragraphs out(palette);
  print_verdict(out, explanation);
  if (explanation.verdict.fault) {
    out.gap();
    print_finding(out, *explanation.verdict.fault);
  }
  for (const SlotStatus& slot : explanation.slots) {
    out.gap();
    print_slot(out, slot);
  }
  return explanation.rows.empty() ? out.text() : out.text() + '\n' + explanation.rows;
}

std::string timelines_text(const TimelineTree& tree, Palette palette) {
  return TreeDrawing(tree, palette).draw();
}

}  // namespace walsift
