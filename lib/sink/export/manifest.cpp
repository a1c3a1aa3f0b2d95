#include "sink/export/manifest.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/error.h"
#include "sink/export/manifest_json.h"

namespace walsift {

namespace {

std::uint64_t batches_taken_in(const Entry& entry) {
  return entry.batch() != nullptr ? entry.batch()->merged : 0;
}

// A batch only grows, and ends in its table's folder.
bool supersedes(const Entry& merged, const Entry& listed) {
  return listed.is_recent() && (!merged.is_recent() || batches_taken_in(listed) < batches_taken_in(merged));
}

}  // namespace

std::span<const Entry> Manifest::after(std::uint64_t number) const {
  return {std::ranges::upper_bound(entries, number, {}, &Entry::number), entries.end()};
}

const Entry* Manifest::find(std::uint64_t number) const {
  const auto found = std::ranges::lower_bound(entries, number, {}, &Entry::number);
  return found != entries.end() && found->number == number ? &*found : nullptr;
}

int Manifest::version() const {
  if (has_merged || has_recent || has_rewound) return kLatestVersion;
  const auto is_news = [](const auto& each) {
    return each.second.set_aside || each.second.forms != LaterForms{} || each.second.layout;
  };
  return position.loading || std::ranges::any_of(tables, is_news) ? kLatestVersion : kVersion;
}

Reach Manifest::reach() const {
  Reach furthest{position.next, position.timeline};
  for (const auto& [oid, table] : tables) {
    if (table.loaded_timeline != 0 && table.loaded_at > furthest.next)
      furthest = {table.loaded_at, table.loaded_timeline};
  }
  return furthest;
}

std::uint32_t Manifest::chain(std::uint64_t number) const {
  return number == pruned ? pruned_chain : entry(number).chain.value_or(0);
}

void Manifest::link(std::vector<Entry>& added) const {
  std::uint32_t last = chain(last_number());
  for (Entry& next : added) {
    last = next.chain ? *next.chain : extend_crc32c(last, to_bytes(entry_json(next)));
    next.chain = last;
  }
}

void Manifest::apply(ManifestUpdate update) {
  if (update.checkpoint <= checkpoint) return;
  if (update.checkpoint != checkpoint + 1)
    throw Error(fmt::format("checkpoint {} is missing", checkpoint + 1));
  checkpoint = update.checkpoint;
  if (checkpoint == 1) began = update.position.next;
  position = update.position;
  if (update.settings) settings = std::move(*update.settings);
  for (const ExportedTable& table : update.tables) tables[table.oid] = table;
  for (const BoundTable& table : update.bindings) {
    bindings[table.oid] = table.bindings;
    if (table.bindings.empty()) bindings.erase(table.oid);
  }
  link(update.entries);
  std::uint64_t holes = 0;
  for (const Entry& added : update.entries) holes += batches_taken_in(added);
  has_merged = has_merged || holes > 0;
  for (Entry& added : update.entries) {
    const std::uint64_t skipped = added.number - last_number() - 1;
    if (added.number <= last_number() || skipped > holes)
      throw Error(fmt::format("entry {} is missing", last_number() + 1));
    holes -= skipped;
    has_recent |= added.is_recent();
    has_rewound |= std::holds_alternative<RewindStep>(added.action);
    entries.push_back(std::move(added));
  }
}

void Manifest::take_merged(std::span<const Entry> merged) {
  std::map<std::string_view, std::map<std::uint64_t, const Entry*>> by_folder;
  for (const Entry& each : merged) {
    const Entry* const listed = find(each.number);
    if (listed == nullptr || !supersedes(each, *listed)) continue;
    by_folder[each.folder][each.number] = &each;
    has_merged |= batches_taken_in(each) > 0;
  }
  if (by_folder.empty()) return;
  std::vector<Entry> kept;
  kept.reserve(entries.size());
  for (Entry& each : entries) {
    const Entry* heir = nullptr;
    if (const auto table = by_folder.find(each.folder); table != by_folder.end()) {
      const auto found = table->second.lower_bound(each.number);
      if (found != table->second.end() && found->second->batch()->first <= each.number) heir = found->second;
    }
    if (heir == nullptr) {
      kept.push_back(std::move(each));
    } else if (heir->number == each.number) {
      kept.push_back(*heir);
    }
  }
  entries = std::move(kept);
  has_recent = std::ranges::any_of(entries, &Entry::is_recent);
}

void Manifest::forget_up_to(std::uint64_t number) {
  const auto kept = std::ranges::upper_bound(entries, number, {}, &Entry::number);
  if (kept == entries.begin()) return;
  pruned = std::prev(kept)->number;
  pruned_chain = std::prev(kept)->chain.value_or(0);
  entries.erase(entries.begin(), kept);
}

}  // namespace walsift
