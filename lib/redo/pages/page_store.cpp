#include "redo/pages/page_store.h"

#include <algorithm>
#include <utility>

namespace walsift {
namespace {

constexpr std::size_t kMinResidents = 4;

}  // namespace

bool PageStore::has(FilePages& file, std::uint32_t block) {
  if (file.absent == block) return false;
  if ((file.last != nullptr && file.last->block == block) || file.residents.find(block) != nullptr ||
      (block < file.spilled_end && spilled_.contains({file.key, block})))
    return true;
  file.absent = block;
  return false;
}

HeapPage& PageStore::change(FilePages& file, std::uint32_t block, Lsn lsn) {
  Resident& resident = load(file, block);
  resident.changed = lsn;
  return resident.page;
}

const HeapPage* PageStore::find(LocalFile file, std::uint32_t block) {
  const auto pages = files_.find(file);
  if (pages == files_.end()) return nullptr;
  if (const auto* const resident = pages->second.residents.find(block)) return &(*resident)->page;
  if (block >= pages->second.spilled_end || !spilled_.read({file, block}, scratch_)) return nullptr;
  copy_.restore(scratch_.bytes());
  return &copy_;
}

PageStore::Resident& PageStore::load(FilePages& file, std::uint32_t block) {
  if (file.last == nullptr || file.last->block != block) {
    const auto* const found = file.residents.find(block);
    file.last = found != nullptr ? &**found : &admit(file, block);
  }
  file.last->used = true;
  changed_.push_back(file.last);
  return *file.last;
}

PageStore::Resident& PageStore::admit(FilePages& file, std::uint32_t block) {
  const auto resident = residents_.emplace(residents_.end(), frames_, file, block);
  file.residents.insert(block, resident);
  file.absent.reset();
  if (block >= file.spilled_end) return *resident;
  if (const std::optional<Lsn> changed = spilled_.take({file.key, block}, scratch_)) {
    resident->changed = *changed;
    resident->page.restore(scratch_.bytes());
  }
  return *resident;
}

// Returns the next one.
PageStore::Residents::iterator PageStore::unload(Residents::iterator resident) {
  memory_ -= resident->counted;
  resident->file.last = nullptr;
  resident->file.residents.erase(resident->block);
  return residents_.erase(resident);
}

void PageStore::spill() {
  while (memory() > budget_ && residents_.size() > kMinResidents) {
    Resident& oldest = residents_.front();
    if (std::exchange(oldest.used, false)) {
      residents_.splice(residents_.end(), residents_, residents_.begin());
      continue;
    }
    scratch_.clear();
    oldest.page.save(scratch_);
    if (scratch_.empty()) scratch_.append_raw(std::uint16_t{0});  // an extent cannot be empty
    spilled_.put({oldest.file.key, oldest.block}, oldest.changed, scratch_.bytes());
    spilled_memory_ = spilled_.memory();
    oldest.file.spilled_end = std::max(oldest.file.spilled_end, std::uint64_t{oldest.block} + 1);
    unload(residents_.begin());
  }
}

void PageStore::forget(LocalFile file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return;
  trim();
  FilePages& pages = found->second;
  for (const Residents::iterator resident : pages.residents.values()) unload(resident);
  if (pages.spilled_end != 0) {
    spilled_.forget(file);
    spilled_memory_ = spilled_.memory();
  }
  files_.erase(found);
}

bool PageStore::forget_unchanged_since(Lsn lsn) {
  trim();
  const std::size_t count = residents_.size();
  for (auto resident = residents_.begin(); resident != residents_.end();)
    resident = resident->changed < lsn ? unload(resident) : std::next(resident);
  const bool had_spilled = spilled_.forget_unchanged_since(lsn);
  if (had_spilled) spilled_memory_ = spilled_.memory();
  return had_spilled || residents_.size() != count;
}

}  // namespace walsift
