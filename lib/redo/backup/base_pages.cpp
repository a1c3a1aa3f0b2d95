#include "redo/backup/base_pages.h"

#include <fmt/core.h>

#include <algorithm>

namespace walsift {
namespace {

// A stand-in has a tuple at this line pointer, which no real page reaches, as it holds at most 291. So no
// record touches it.
constexpr std::uint16_t kStandInOffset = 300;

void write_stand_in(std::span<std::uint8_t, kBlockSize> page) {
  constexpr std::uint16_t kSize = 24, kUpper = kBlockSize - kSize;
  constexpr std::uint16_t kLower = DiskPage::kHeaderSize + std::size_t{kStandInOffset} * 4;
  std::ranges::fill(page, 0);
  store(&page[12], kLower);
  store(&page[14], kUpper);
  store(&page[16], std::uint16_t{kBlockSize});
  store(&page[kLower - 4], std::uint32_t{kSize} << 17 | 1U << 15 | kUpper);
}

void read_base_page(const BaseBackup& backup, const RelFile& file, std::uint32_t block, Lsn lsn,
                    std::span<std::uint8_t, kBlockSize> page) {
  const BlockRange range = RangeCutter(backup, file).cut(block, block + 1);
  if (range.part && range.part->read_at(range.offset, page) == kBlockSize) {
    const StoredPage stored(backup, *range.part, block, page);
    if (stored.changed() > lsn) {
      throw Error(
          fmt::format("the backup's copy of block {} in file {} is newer than this change, and the WAL "
                      "has no image of it",
                      block, raw(file.number)),
          "Use a backup from pg_basebackup, or one that was taken with full_page_writes on.");
    }
    if (stored.checked()) return;
  }
  throw Error(fmt::format("the backup lacks block {} of file {}, and the WAL has no image of it", block,
                          raw(file.number)),
              kUseSoundBackup);
}

}  // namespace

void BasePages::set_stored(LocalFile key, const RelFile& stored) {
  const std::lock_guard lock(mutex_);
  stored_[key] = stored;
}

RelFile BasePages::stored(LocalFile key, const RelFile& logged) {
  const std::lock_guard lock(mutex_);
  const auto found = stored_.find(key);
  return found != stored_.end() ? found->second : logged;
}

void BasePages::read(const BaseBackup& backup, LocalFile key, const BlockRef& block, Lsn lsn,
                     std::span<std::uint8_t, kBlockSize> page) {
  auto damage =
      damage_from([&] { read_base_page(backup, stored(key, block.file), block.number, lsn, page); });
  if (!damage) return;
  write_stand_in(page);
  damage->locate("at " + lsn.text());
  const std::lock_guard lock(mutex_);
  failures_[key].try_emplace(block.number, *damage);
}

bool BasePages::is_stand_in(const HeapPage& page) { return page.last_offset() >= kStandInOffset; }

BasePages::Failures BasePages::failures(LocalFile key) {
  const std::lock_guard lock(mutex_);
  const auto found = failures_.find(key);
  return found != failures_.end() ? found->second : Failures{};
}

void BasePages::forget_failures(LocalFile key, std::uint32_t first) {
  const std::lock_guard lock(mutex_);
  if (const auto found = failures_.find(key); found != failures_.end())
    found->second.erase(found->second.lower_bound(first), found->second.end());
}

void BasePages::clear() {
  const std::lock_guard lock(mutex_);
  stored_.clear();
  failures_.clear();
}

}  // namespace walsift
