#include "storage/archive/file_index.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace walsift {

FileIndex::FileIndex(Listings listings, std::uint32_t segment_size) : listings_(std::move(listings)) {
  std::set<Timeline> timelines;
  for (const auto& listing : listings_) {
    for (const Listing::Entry& entry : listing->entries) {
      if (!entry.name.segment.fits(segment_size)) continue;
      if (entry.name.kind == FileKind::kBackupHistory) {
        backups_.push_back({listing.get(), &entry});
        continue;
      }
      (entry.name.kind == FileKind::kHistory ? histories_ : segments_).push_back({listing.get(), &entry});
      timelines.insert(entry.name.segment.timeline);
    }
  }
  timelines_.assign(timelines.begin(), timelines.end());

  const auto comes_first = [](const Item& a, const Item& b) {
    if (a.name() != b.name()) return a.name() < b.name();
    const auto rank = [](const Item& item) {
      return std::tuple(item.entry->name.kind, item.listing->is_pg_wal, item.listing->store != nullptr,
                        std::string_view(item.listing->folder), item.listing->name_of(*item.entry));
    };
    return rank(a) < rank(b);
  };
  for (std::vector<Item>* items : {&segments_, &histories_, &backups_})
    std::ranges::sort(*items, comes_first);
}

std::vector<WalFile> FileIndex::files(std::span<const Item> items) {
  std::vector<WalFile> found;
  for (const Item& item : items) {
    // Nothing is fetched that is here already.
    if (item.listing->is_inferred && !found.empty()) continue;
    found.push_back(item.listing->file(*item.entry));
  }
  return found;
}

std::vector<WalFile> FileIndex::segment_files(SegmentName name) const {
  return files(std::ranges::equal_range(segments_, name, {}, &Item::name));
}

std::vector<WalFile> FileIndex::history_files(Timeline timeline) const {
  return files(std::ranges::equal_range(histories_, SegmentName{.timeline = timeline}, {}, &Item::name));
}

std::vector<WalFile> FileIndex::backup_history_files() const { return files(backups_); }

std::optional<SegmentName> FileIndex::first_from(SegmentName name) const {
  const auto found = std::ranges::lower_bound(segments_, name, {}, &Item::name);
  if (found == segments_.end() || found->name().timeline != name.timeline) return std::nullopt;
  return found->name();
}

std::optional<SegmentName> FileIndex::last_until(SegmentName name) const {
  const auto after = std::ranges::upper_bound(segments_, name, {}, &Item::name);
  if (after == segments_.begin() || std::prev(after)->name().timeline != name.timeline) return std::nullopt;
  return std::prev(after)->name();
}

}  // namespace walsift
