#include "inspect/verify/health.h"

#include <algorithm>

namespace walsift {
namespace {

// Branches come in the order of their forks along any one lineage, so stretches are visited by rising LSN.
template <class Visit>
void for_each_stretch(const ArchiveHealth& health, const Lineage& lineage, Visit visit) {
  for (const BranchHealth& branch : health.branches) {
    const Lsn shared = branch.lineage.fork_from(lineage);
    for (const UnbrokenRange& stretch : branch.stretches) {
      if (stretch.begin >= branch.fork && stretch.begin < shared) visit(stretch);
    }
  }
}

// The time of the last commit or promotion.
std::optional<Timestamp> last_activity(const ArchiveHealth& health, const Lineage& lineage) {
  std::optional<Timestamp> time;
  if (const auto commit = health.last_commit_before(lineage, kMaxLsn)) time = commit->time;
  for (const Milestone& milestone : health.milestones(lineage)) {
    if (milestone.kind == Milestone::Kind::kPromotion) time = std::max(time, std::optional(milestone.value));
  }
  return time;
}

}  // namespace

bool lies_on_any(const std::vector<Lineage>& others, const Lineage& lineage, Lsn lsn) {
  return std::ranges::any_of(others, [&](const Lineage& other) { return lsn < other.fork_from(lineage); });
}

void Tally::add(const Tally& later) {
  if (commits == 0) first = later.first;
  if (later.commits > 0) last = later.last;
  records += later.records;
  commits += later.commits;
}

Lineage ArchiveHealth::lineage_of(Timeline timeline) const {
  if (const auto own = histories.find(timeline); own != histories.end()) return own->second.lineage;
  for (const auto& [tip, history] : histories) {
    const auto& path = history.lineage.branches;
    const auto found = std::ranges::find(path, timeline, &Lineage::Branch::timeline);
    if (found != path.end()) return {{path.begin(), found + 1}};
  }
  return Lineage::only(timeline);
}

std::vector<Lineage> ArchiveHealth::live_lineages() const {
  std::vector<Lineage> live{intended()};
  const std::optional<Timestamp> own = last_activity(*this, intended());
  for (const BranchHealth& branch : branches) {
    if (branch.lineage.tip() > intended().tip() && last_activity(*this, branch.lineage) >= own)
      live.push_back(branch.lineage);
  }
  return live;
}

Tally ArchiveHealth::total() const {
  Tally sum;
  for (const BranchHealth& branch : branches) sum.add(tally(branch.lineage, branch.fork, kMaxLsn));
  return sum;
}

Tally ArchiveHealth::tally(const Lineage& lineage, Lsn from, Lsn until) const {
  Tally sum;
  for_each_stretch(*this, lineage, [&](const UnbrokenRange& stretch) {
    if (stretch.begin >= from && stretch.begin < until) sum.add(stretch.tally);
  });
  return sum;
}

std::vector<Milestone> ArchiveHealth::milestones(const Lineage& lineage) const {
  std::vector<Milestone> all;
  for_each_stretch(*this, lineage, [&](const UnbrokenRange& stretch) {
    all.insert(all.end(), stretch.milestones.begin(), stretch.milestones.end());
  });
  return all;
}

const WalBreak* ArchiveHealth::next_break(const Lineage& lineage, Lsn from) const {
  for (const BranchHealth& branch : branches) {
    const Lsn shared = branch.lineage.fork_from(lineage);
    for (const WalBreak& candidate : branch.breaks) {
      if (candidate.reached < shared && candidate.resumes.value_or(kMaxLsn) > from) return &candidate;
    }
  }
  return nullptr;
}

std::optional<std::pair<Lsn, Lsn>> ArchiveHealth::extent(const Lineage& lineage) const {
  std::optional<std::pair<Lsn, Lsn>> range;
  for (const BranchHealth& branch : branches) {
    const Lsn begin = std::max(branch.begin, branch.fork);
    const Lsn end = std::min(branch.end, branch.lineage.fork_from(lineage));
    if (begin < end) range = {range ? range->first : begin, end};
  }
  return range;
}

}  // namespace walsift
