#include "inspect/verify/timeline_tree.h"

#include <algorithm>
#include <set>

namespace walsift {
namespace {

std::set<Timeline> all_timelines(const ArchiveHealth& health) {
  std::set<Timeline> timelines = health.bad_histories;
  for (const BranchHealth& branch : health.branches) timelines.insert(branch.lineage.tip());
  for (const auto& [timeline, history] : health.histories) {
    for (const Lineage::Branch& branch : history.lineage.branches) timelines.insert(branch.timeline);
  }
  return timelines;
}

TimelineInfo describe(const ArchiveHealth& health, Timeline timeline) {
  const Lineage lineage = health.lineage_of(timeline);
  TimelineInfo info{.timeline = timeline, .fork = lineage.branches.back().begin};
  if (lineage.branches.size() > 1) info.parent = lineage.branches[lineage.branches.size() - 2].timeline;
  if (const auto history = health.histories.find(timeline); history != health.histories.end()) {
    info.reason = history->second.reason;
  }
  info.history_missing = health.bad_histories.contains(timeline);
  for (const Milestone& milestone : health.milestones(lineage)) {
    if (milestone.kind == Milestone::Kind::kPromotion && milestone.lsn >= info.fork)
      info.fork_time = milestone.value;
  }

  if (const auto extent = health.extent(lineage); extent && extent->second > info.fork) {
    info.wal = {std::max(extent->first, info.fork), extent->second};
  }
  info.tally = health.tally(lineage, info.fork, kMaxLsn);
  info.intended = health.intended().includes(timeline);
  const Lsn parting = health.intended().fork_from(lineage);
  if (parting != kMaxLsn && parting.value != 0) {
    info.abandoned_from = std::max(parting, info.fork);
    info.abandoned = health.tally(lineage, *info.abandoned_from, kMaxLsn);
  }
  return info;
}

}  // namespace

TimelineTree build_timeline_tree(const ArchiveHealth& health) {
  TimelineTree tree{.identity = health.identity,
                    .latest = health.latest,
                    .intended = health.intended().tip(),
                    .timeline_was_named = health.timeline_was_named};
  for (const Timeline timeline : all_timelines(health)) tree.timelines.push_back(describe(health, timeline));
  tree.damaged =
      std::ranges::any_of(health.branches, [](const BranchHealth& branch) { return !branch.breaks.empty(); });
  return tree;
}

}  // namespace walsift
