#include "redo/pages/page_store.h"

#include <algorithm>

namespace walsift {
namespace {

constexpr std::size_t kEntryMemory = 72;  // with its share of the hash table
constexpr std::size_t kMaxSpare = 64;
constexpr std::size_t kMinResidents = 4;

}  // namespace

HeapPage& PageStore::change(FilePages& file, std::uint32_t block, Lsn lsn) {
  bool is_new = false;
  if (file.last_entry == nullptr || file.last_block != block) {
    const auto [found, inserted] = file.blocks.try_emplace(block);
    is_new = inserted;
    file.highest_block = std::max(file.highest_block, block);
    file.last_block = block;
    file.last_entry = &found->second;
  }
  file.last_entry->changed = lsn;
  return load(*file.last_entry, is_new).page;
}

const HeapPage* PageStore::find(LocalFile file, std::uint32_t block) {
  const auto pages = files_.find(file);
  if (pages == files_.end()) return nullptr;
  const auto found = pages->second.blocks.find(block);
  return found == pages->second.blocks.end() ? nullptr : &load(found->second, false).page;
}

PageStore::Resident& PageStore::load(Entry& entry, bool is_new) {
  if (is_new || entry.spilled.size != 0) {
    if (is_new) memory_ += kEntryMemory;
    if (spare_.empty()) spare_.emplace_back();
    entry.resident = spare_.begin();
    residents_.splice(residents_.end(), spare_, entry.resident);
    entry.resident->entry = &entry;
    entry.resident->page.clear();
    if (!is_new) {
      spill_file_.read(entry.spilled, scratch_);
      spill_file_.release(std::exchange(entry.spilled, {}));
      entry.resident->page.restore(scratch_.bytes());
    }
  }
  entry.resident->used = true;
  changed_.push_back(&*entry.resident);
  return *entry.resident;
}

void PageStore::unload(Entry& entry) {
  memory_ -= std::exchange(entry.resident->counted, 0);
  if (spare_.size() < kMaxSpare) {
    spare_.splice(spare_.begin(), residents_, entry.resident);
  } else {
    residents_.erase(entry.resident);
  }
}

void PageStore::discard(Entry& entry) {
  memory_ -= kEntryMemory;
  if (entry.spilled.size != 0) {
    spill_file_.release(entry.spilled);
  } else {
    unload(entry);
  }
}

void PageStore::spill() {
  while (memory_ > budget_ && residents_.size() > kMinResidents) {
    Resident& oldest = residents_.front();
    if (std::exchange(oldest.used, false)) {
      residents_.splice(residents_.end(), residents_, residents_.begin());
      continue;
    }
    scratch_.clear();
    oldest.page.save(scratch_);
    if (scratch_.empty()) scratch_.append_raw(std::uint16_t{0});  // an extent cannot be empty
    oldest.entry->spilled = spill_file_.write(scratch_.bytes());
    unload(*oldest.entry);
  }
}

void PageStore::forget(LocalFile file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return;
  trim();
  for (auto& [block, entry] : found->second.blocks) discard(entry);
  files_.erase(found);
}

bool PageStore::forget_unchanged_since(Lsn lsn) {
  trim();
  std::size_t forgotten = 0;
  for (auto& [file, pages] : files_) {
    pages.last_entry = nullptr;
    for (auto block = pages.blocks.begin(); block != pages.blocks.end();) {
      if (block->second.changed >= lsn) {
        ++block;
        continue;
      }
      discard(block->second);
      block = pages.blocks.erase(block);
      ++forgotten;
    }
  }
  return forgotten != 0;
}

}  // namespace walsift
