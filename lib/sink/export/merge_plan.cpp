#include "sink/export/merge_plan.h"

#include <map>

namespace walsift {
namespace {

constexpr std::uint64_t kMaxMergedBytes = 64 << 20, kMaxMergedRows = 1'000'000;
constexpr std::size_t kGrowingRunLength = 32, kEndedRunLength = 4;
// A reader that lists the folder, or takes files as they come, has seen all but these.
constexpr std::size_t kNewestSpared = 8;

class MergePlanner {
 public:
  void take(const Entry& entry, bool may_merge) {
    Merge& run = runs_[entry.folder];
    if (!may_merge || (!run.members.empty() && run.members.back()->oid != entry.oid)) end(run);
    if (may_merge) run.members.push_back(&entry);
    if (const auto* const create = std::get_if<CreateStep>(&entry.action)) run.layout = create->layout;
    if (const auto* const alter = std::get_if<AlterStep>(&entry.action)) run.layout = alter->after;
    if (std::holds_alternative<MarkStep>(entry.action)) run.layout.marks_unknown = true;
    if (const auto* const copy = std::get_if<CopyStep>(&entry.action)) {
      run.layout = copy->layout;
      for (auto& [folder, other] : runs_) end(other);  // it reads one of them
    }
  }

  // The runs so far may still grow.
  void cut() {
    for (auto& [folder, run] : runs_) {
      if (run.members.size() >= kGrowingRunLength) add(run, run.members.size() - kNewestSpared);
      run.members.clear();
    }
  }

  std::vector<Merge> take_merges() { return std::move(merges_); }

 private:
  void end(Merge& run) {
    if (run.members.size() >= kEndedRunLength) add(run, run.members.size());
    run.members.clear();
  }

  // A file that outweighs all after it is not worth copying yet.
  void add(const Merge& run, std::size_t count) {
    std::span<const Entry* const> rest = std::span(run.members).first(count);
    std::uint64_t total = 0;
    for (const Entry* const entry : rest) total += entry->batch()->bytes;
    for (; !rest.empty() && 2 * rest.front()->batch()->bytes > total; rest = rest.subspan(1))
      total -= rest.front()->batch()->bytes;
    while (!rest.empty()) {
      Merge merge{.layout = run.layout};
      std::uint64_t bytes = 0, rows = 0;
      for (; !rest.empty(); rest = rest.subspan(1)) {
        bytes += rest.front()->batch()->bytes;
        rows += rest.front()->batch()->rows;
        if (bytes > kMaxMergedBytes || rows > kMaxMergedRows) break;
        merge.members.push_back(rest.front());
      }
      if (merge.members.size() > 1) merges_.push_back(std::move(merge));
    }
  }

  std::map<std::string_view, Merge> runs_;  // by folder
  std::vector<Merge> merges_;
};

}  // namespace

bool is_small_batch(const BatchFile& file) {
  return file.bytes < kMaxMergedBytes / 4 && file.rows < kMaxMergedRows / 4;
}

std::vector<Merge> plan_merges(std::span<const Entry> entries, const MergeLimits& limits) {
  MergePlanner planner;
  bool is_past_loaded = false;
  for (const Entry& entry : entries) {
    if (entry.number > limits.loaded && !std::exchange(is_past_loaded, true)) {
      if (limits.is_loading) break;
      planner.cut();
    }
    const BatchFile* const file = entry.batch();
    planner.take(entry, file != nullptr && is_small_batch(*file) && entry.refill == Refill::kNone &&
                            !limits.spared.contains(entry.number));
  }
  planner.cut();
  return planner.take_merges();
}

}  // namespace walsift
