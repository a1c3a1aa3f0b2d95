#include "sink/export/manifest.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/error.h"
#include "sink/export/manifest_json.h"

namespace walsift {

int Manifest::version() const {
  const auto is_news = [](const auto& each) { return each.second.set_aside || each.second.layout; };
  return position.loading || std::ranges::any_of(tables, is_news) ? kLatestVersion : kVersion;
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
  position = update.position;
  if (update.settings) settings = std::move(*update.settings);
  for (const ExportedTable& table : update.tables) tables[table.oid] = table;
  for (const BoundTable& table : update.bindings) {
    bindings[table.oid] = table.bindings;
    if (table.bindings.empty()) bindings.erase(table.oid);
  }
  link(update.entries);
  for (Entry& added : update.entries) {
    if (added.number != last_number() + 1) throw Error(fmt::format("entry {} is missing", last_number() + 1));
    entries.push_back(std::move(added));
  }
}

void Manifest::forget_up_to(std::uint64_t number) {
  const std::uint64_t last = std::clamp(number, pruned, last_number());
  pruned_chain = chain(last);
  entries.erase(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(last - pruned));
  pruned = last;
}

}  // namespace walsift
