#include "sink/export/refills.h"

#include <map>
#include <string>
#include <vector>

namespace walsift {
namespace {

template <class Step>
bool is_a(const Entry& entry) {
  return std::holds_alternative<Step>(entry.action);
}

// A refill goes on over the table's batches, as a batch may hold the end of one transaction and the next
// ones, and over the steps of its own transaction.
class RefillFinder {
 public:
  void add_batch(Entry& batch, Lsn first_commit) {
    const auto found = open_.find(batch.table);
    if (found == open_.end()) return;
    Open& refill = found->second;
    const Entry& first = *refill.parts.front();
    refill.has_rows |= is_a<CreateStep>(first) || first_commit <= first.lsn;
    if (!refill.has_rows) return end(batch.table);
    refill.parts.push_back(&batch);
  }

  void add_step(Entry& step) {
    if (const auto* const copy = std::get_if<CopyStep>(&step.action)) end(copy->from);
    const auto found = open_.find(step.table);
    if (found != open_.end() && found->second.parts.front()->lsn == step.lsn && !is_a<RenameStep>(step) &&
        !is_a<DropStep>(step)) {
      found->second.parts.push_back(&step);
      found->second.has_rows |= is_a<CopyStep>(step);
      return;
    }
    end(step.table);
    if (is_a<CreateStep>(step) || is_a<TruncateStep>(step)) open_[step.table].parts = {&step};
  }

  void end_all() {
    while (!open_.empty()) end(open_.begin()->first);
  }

 private:
  struct Open {
    std::vector<Entry*> parts;
    bool has_rows = false;
  };

  void end(const std::string& table) {
    const auto node = open_.extract(table);
    if (!node || !node.mapped().has_rows) return;
    const std::vector<Entry*>& parts = node.mapped().parts;
    for (Entry* const part : parts) part->refill = Refill::kContinues;
    parts.front()->refill = Refill::kBegins;
    parts.back()->refill = Refill::kEnds;
    if (is_a<TruncateStep>(*parts.front())) parts.back()->refill_lsn = parts.front()->lsn;
  }

  std::map<std::string, Open> open_;  // by the table's name
};

}  // namespace

void mark_refills(std::span<Entry> entries, std::span<const Lsn> first_commits) {
  RefillFinder finder;
  auto first_commit = first_commits.begin();
  for (Entry& entry : entries) {
    if (entry.batch() != nullptr) {
      finder.add_batch(entry, *first_commit++);
    } else {
      finder.add_step(entry);
    }
  }
  finder.end_all();
}

void mark_open_refills(std::span<Entry> entries, const std::set<Oid>& begun,
                       const std::set<Oid>& unfinished) {
  std::map<Oid, Entry*> last_entries;
  for (Entry& entry : entries) {
    if (!begun.contains(entry.oid) && !unfinished.contains(entry.oid)) continue;
    entry.refill = is_a<CreateStep>(entry) ? Refill::kBegins : Refill::kContinues;
    if (!unfinished.contains(entry.oid)) last_entries[entry.oid] = &entry;
  }
  for (const auto& [table, entry] : last_entries) entry->refill = Refill::kEnds;
}

}  // namespace walsift
