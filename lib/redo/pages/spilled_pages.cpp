#include "redo/pages/spilled_pages.h"

#include <algorithm>
#include <utility>

namespace walsift {
namespace {

constexpr std::size_t kLeafSize = 8 << 10;
constexpr std::size_t kLeafOverhead = 96;

}  // namespace

SpilledPages::SpilledPages(std::size_t budget)
    : max_loaded_(std::max<std::size_t>(budget / kLeafSize, 2)), loaded_{PageKey{}} {
  leaves_.try_emplace(PageKey{});
}

std::size_t SpilledPages::memory() const {
  return leaves_.size() * kLeafOverhead + std::min(loaded_.size(), leaves_.size()) * kLeafSize;
}

void SpilledPages::store_oldest_leaves() {
  for (; loaded_.size() > max_loaded_; loaded_.pop_front()) {
    const auto found = leaves_.find(loaded_.front());
    if (found == leaves_.end() || found->second.stored.size != 0) continue;
    Leaf& leaf = found->second;
    if (leaf.entries.empty()) continue;
    leaf.stored = file_.write(
        {reinterpret_cast<const std::uint8_t*>(leaf.entries.data()), leaf.entries.size() * sizeof(Entry)});
    leaf.entries = std::vector<Entry>();
  }
}

// The entries stay in memory until the next call.
std::vector<SpilledPages::Entry>& SpilledPages::load(Leaves::iterator leaf) {
  store_oldest_leaves();
  auto& [entries, stored] = leaf->second;
  if (stored.size == 0) return entries;
  file_.read(stored, scratch_);
  file_.release(std::exchange(stored, {}));
  entries.reserve(kLeafSize / sizeof(Entry));
  entries.resize(scratch_.size() / sizeof(Entry));
  std::memcpy(entries.data(), scratch_.data(), scratch_.size());
  loaded_.push_back(leaf->first);
  return entries;
}

void SpilledPages::put(PageKey key, Lsn changed, Bytes page) {
  std::vector<Entry>* entries = &load(leaf_of(key));
  if (entries->size() == kLeafSize / sizeof(Entry)) {
    // Pages mostly come in rising order, so a leaf that is added to at its end is left nearly full.
    const auto cut = entries->end() - (key > entries->back().key ? 1 : std::ssize(*entries) / 2);
    const auto upper = leaves_.try_emplace(cut->key).first;
    upper->second.entries.reserve(entries->size());
    upper->second.entries.assign(cut, entries->end());
    entries->erase(cut, entries->end());
    loaded_.push_back(upper->first);
    if (key > upper->first) entries = &upper->second.entries;
  }
  const SpillFile::Extent extent = file_.write(page);
  entries->insert(std::ranges::lower_bound(*entries, key, {}, &Entry::key),
                  {key, extent.size, extent.offset, changed});
}

bool SpilledPages::contains(PageKey key) {
  return std::ranges::binary_search(load(leaf_of(key)), key, {}, &Entry::key);
}

bool SpilledPages::read(PageKey key, Buffer& page) {
  const std::vector<Entry>& entries = load(leaf_of(key));
  const auto found = std::ranges::lower_bound(entries, key, {}, &Entry::key);
  if (found == entries.end() || found->key != key) return false;
  file_.read({found->offset, found->size}, page);
  return true;
}

std::optional<Lsn> SpilledPages::take(PageKey key, Buffer& page) {
  const auto leaf = leaf_of(key);
  std::vector<Entry>& entries = load(leaf);
  const auto found = std::ranges::lower_bound(entries, key, {}, &Entry::key);
  if (found == entries.end() || found->key != key) return std::nullopt;
  const Entry entry = *found;
  file_.read({entry.offset, entry.size}, page);
  file_.release({entry.offset, entry.size});
  entries.erase(found);
  if (entries.empty() && leaf != leaves_.begin()) leaves_.erase(leaf);
  return entry.changed;
}

bool SpilledPages::forget_if(Leaves::iterator leaf, Leaves::iterator end, auto&& is_unwanted) {
  std::size_t forgotten = 0;
  while (leaf != end) {
    std::vector<Entry>& entries = load(leaf);
    forgotten += std::erase_if(entries, [&](const Entry& entry) {
      if (!is_unwanted(entry)) return false;
      file_.release({entry.offset, entry.size});
      return true;
    });
    leaf = entries.empty() && leaf != leaves_.begin() ? leaves_.erase(leaf) : std::next(leaf);
  }
  return forgotten != 0;
}

void SpilledPages::forget(LocalFile file) {
  forget_if(leaf_of({file, 0}), leaves_.upper_bound({file, UINT32_MAX}),
            [file](const Entry& entry) { return entry.key.file == file; });
}

bool SpilledPages::forget_unchanged_since(Lsn lsn) {
  return forget_if(leaves_.begin(), leaves_.end(), [lsn](const Entry& entry) { return entry.changed < lsn; });
}

}  // namespace walsift
