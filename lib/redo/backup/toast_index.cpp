#include "redo/backup/toast_index.h"

#include <algorithm>
#include <unordered_map>

#include "redo/values/toast_store.h"

namespace walsift {
namespace {

constexpr std::size_t kPlacesPerLeaf = 1024;

// Joins those that overlap or touch, and have the same value.
void sort_and_join(std::vector<ValuePlace>& places) {
  std::ranges::sort(places);
  std::size_t kept = 0;
  for (const ValuePlace place : places) {
    ValuePlace* const last = kept > 0 ? &places[kept - 1] : nullptr;
    if (last != nullptr && last->value == place.value && place.block <= last->block + last->count) {
      last->count = std::max(last->count, place.block + place.count - last->block);
    } else {
      places[kept++] = place;
    }
  }
  places.resize(kept);
}

void append_places(std::span<const ValuePlace> sorted, Oid value, std::vector<ValuePlace>& found) {
  const auto same = std::ranges::equal_range(sorted, value, {}, &ValuePlace::value);
  found.insert(found.end(), same.begin(), same.end());
}

}  // namespace

void ValuePlaces::add(std::span<const ValuePlace> places) {
  places_.insert(places_.end(), places.begin(), places.end());
  if (2 * places_.size() * sizeof(ValuePlace) > memory_) spill();  // a vector may hold twice its size
}

void ValuePlaces::finish() { sort_and_join(places_); }

void ValuePlaces::spill() {
  sort_and_join(places_);
  if (!file_) file_ = File::temporary();
  file_->write({reinterpret_cast<const std::uint8_t*>(places_.data()), places_.size() * sizeof(ValuePlace)});
  std::vector<Leaf>& run = runs_.emplace_back();
  for (std::size_t first = 0; first < places_.size(); first += kPlacesPerLeaf) {
    const std::size_t count = std::min(kPlacesPerLeaf, places_.size() - first);
    run.push_back({places_[first].value, places_[first + count - 1].value, static_cast<std::uint32_t>(count),
                   file_size_});
    file_size_ += count * sizeof(ValuePlace);
  }
  places_.clear();
}

void ValuePlaces::find(std::span<const Oid> values, std::vector<ValuePlace>& found) const {
  for (const Oid value : values) append_places(places_, value, found);
  if (!file_ || values.empty()) return;
  std::vector<ValuePlace> places;
  for (const std::vector<Leaf>& run : runs_) {
    auto leaf = std::ranges::lower_bound(run, values.front(), {}, &Leaf::last);
    for (; leaf != run.end() && leaf->first <= values.back(); ++leaf) {
      auto value = std::ranges::lower_bound(values, leaf->first);
      if (*value > leaf->last) continue;
      places.resize(leaf->count);
      file_->read_exactly(
          leaf->offset, {reinterpret_cast<std::uint8_t*>(places.data()), places.size() * sizeof(ValuePlace)});
      for (; value != values.end() && *value <= leaf->last; ++value) append_places(places, *value, found);
    }
  }
}

ToastIndex::Scanned ToastIndex::scan(const BlockRange& range) const {
  Scanned scanned{.range = range};
  file_.read(range, scanned.content);
  for (const LiveTuple& live : scanned.content.tuples) {
    if (const auto chunk = parse_toast_chunk(live.tuple.logged()))
      scanned.places.push_back({chunk->value, live.tid.block, 1});
  }
  sort_and_join(scanned.places);
  return scanned;
}

void ToastIndex::build_more() {
  while (!scans_.full() && submitted_blocks_ < file_.block_count()) {
    const BlockRange range = ranges_.cut(submitted_blocks_, file_.block_count());
    if (range.offset == 0) parts_.emplace(range.first, ranges_);
    submitted_blocks_ = range.end();
    scans_.submit([this, range] { return scan(range); });
  }
  const Scanned scanned = scans_.take();
  check_.take(scanned.range, scanned.content.stored);
  places_.add(scanned.places);
  built_blocks_ = scanned.range.end();
  if (is_built()) places_.finish();
}

void ToastIndex::fetch(std::span<Wanted> values) const {
  std::unordered_multimap<Oid, std::pair<Wanted*, ToastAssembly>> assemblies;
  std::vector<Oid> ids;
  for (Wanted& wanted : values) {
    assemblies.emplace(wanted.value, std::pair(&wanted, ToastAssembly(wanted.out)));
    ids.push_back(wanted.value);
  }
  std::ranges::sort(ids);
  std::vector<ValuePlace> blocks;
  places_.find(ids, blocks);
  for (ValuePlace& place : blocks) place.value = {};
  sort_and_join(blocks);

  RangeContent content;
  for (const ValuePlace& place : blocks) {
    for (std::uint32_t block = place.block, end = block + place.count; block < end;) {
      const BlockRange range = RangeCutter(std::prev(parts_.upper_bound(block))->second).cut(block, end);
      file_.read(range, content);
      for (const LiveTuple& live : content.tuples) {
        const auto chunk = parse_toast_chunk(live.tuple.logged());
        if (!chunk) continue;
        for (auto [same, last] = assemblies.equal_range(chunk->value); same != last; ++same)
          same->second.second.add(chunk->sequence, chunk->data);
      }
      block = range.end();
    }
  }
  for (const auto& [id, assembly] : assemblies) assembly.first->is_found = assembly.second.is_whole();
}

}  // namespace walsift
