#include "sink/export/merge_plan.h"

#include <map>

namespace walsift {
namespace {

constexpr std::uint64_t kFullBytes = 16 << 20, kFullRows = 250'000;
constexpr std::size_t kLongestRun = 32;

bool is_full(std::uint64_t bytes, std::uint64_t rows) { return bytes >= kFullBytes || rows >= kFullRows; }

class MergePlanner {
 public:
  void take_step(const Entry& entry) {
    Run& run = runs_[entry.folder];
    end(run);
    if (const auto* const create = std::get_if<CreateStep>(&entry.action)) run.layout = create->layout;
    if (const auto* const alter = std::get_if<AlterStep>(&entry.action)) run.layout = alter->after;
    if (std::holds_alternative<MarkStep>(entry.action)) run.layout.marks_unknown = true;
    if (const auto* const copy = std::get_if<CopyStep>(&entry.action)) {
      run.layout = copy->layout;
      end_all();  // it reads one of them
    }
  }

  void take_batch(const Entry& entry, bool may_merge) {
    Run& run = runs_[entry.folder];
    if (!may_merge || (!run.members.empty() && run.members.back()->oid != entry.oid)) end(run);
    run.members.push_back(&entry);
    run.bytes += entry.batch()->bytes;
    run.rows += entry.batch()->rows;
    if (!may_merge || is_full(run.bytes, run.rows)) end(run);
  }

  void end_all() {
    for (auto& [folder, run] : runs_) end(run);
  }

  std::vector<Merge> finish(std::uint64_t due) {
    for (auto& [folder, run] : runs_) {
      if (!run.members.empty() && run.members.front()->number <= due) end(run);
      if (run.members.size() >= kLongestRun) shorten(run);
    }
    return std::move(merges_);
  }

 private:
  struct Run {
    std::vector<const Entry*> members;
    Layout layout;
    std::uint64_t bytes = 0, rows = 0;
  };

  void end(Run& run) {
    if (!run.members.empty()) merges_.push_back({std::exchange(run.members, {}), run.layout, true});
    run.bytes = run.rows = 0;
  }

  // A file that outweighs all after it is not worth copying yet.
  void shorten(const Run& run) {
    auto first = run.members.begin();
    for (std::uint64_t rest = run.bytes; first != run.members.end() && 2 * (*first)->batch()->bytes > rest;)
      rest -= (*first++)->batch()->bytes;
    if (run.members.end() - first > 1) merges_.push_back({{first, run.members.end()}, run.layout, false});
  }

  std::map<std::string_view, Run> runs_;  // by folder
  std::vector<Merge> merges_;
};

}  // namespace

bool may_be_merged(const Entry& batch) {
  return !is_full(batch.batch()->bytes, batch.batch()->rows) && batch.refill == Refill::kNone;
}

std::vector<Merge> plan_merges(std::span<const Entry> entries, const MergeLimits& limits) {
  using enum MergeLimits::Unloaded;
  MergePlanner planner;
  bool is_unloaded = false;
  for (const Entry& entry : entries) {
    if (entry.number > limits.loaded && !std::exchange(is_unloaded, true)) {
      if (limits.unloaded == kWait) return planner.finish(limits.due <= limits.loaded ? limits.due : 0);
      planner.end_all();
    }
    if (entry.batch() == nullptr) {
      planner.take_step(entry);
    } else if (entry.is_recent()) {
      const bool stays_apart =
          limits.spared.contains(entry.number) || (is_unloaded && limits.unloaded == kStayApart);
      planner.take_batch(entry, may_be_merged(entry) && !stays_apart);
    }
  }
  return planner.finish(limits.due);
}

}  // namespace walsift
