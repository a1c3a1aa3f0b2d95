#include "redo/pages/heap_page.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/cursor.h"
#include "base/error.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxOffset = (kBlockSize - DiskPage::kHeaderSize) / 4;
constexpr std::size_t kRoomForUpdates = 512;
constexpr std::size_t kPrefetchedBytes = 192;

[[noreturn, gnu::noinline]] void throw_misplaced(std::uint16_t offset, std::size_t size) {
  throw Error(fmt::format("no heap page can hold a tuple of {} bytes at line pointer {}", size, offset),
              "walsift reads only clusters with PostgreSQL's standard page size of 8 kB.");
}

void prefetch_start(Bytes tuple) {
  if (tuple.empty()) return;
  for (std::size_t at = 0; at < std::min(tuple.size(), kPrefetchedBytes); at += kCacheLineSize)
    prefetch_line(tuple.data() + at);
  prefetch_line(&tuple.back());
}

}  // namespace

void HeapPage::clear() {
  last_offset_ = 0;
  tuples_start_ = bytes_.size();
}

void HeapPage::start_anew(std::size_t size) {
  if (size > bytes_.size() || 2 * size < bytes_.size())
    frames_.release(std::exchange(bytes_, frames_.allocate(size)));
  clear();
}

void HeapPage::set_slot(std::uint16_t offset, std::size_t position, std::size_t size) {
  store(bytes_.data() + (offset - std::size_t{1}) * sizeof(Slot),
        Slot{static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(size)});
}

void HeapPage::load(DiskPage page, std::size_t limit) {
  const std::size_t slots_size = page.last_offset() * sizeof(Slot);
  if (limit != kWholeTuples) {
    start_anew(slots_size + std::min(kBlockSize, limit * page.last_offset()));
    page.for_each_tuple([&](std::uint16_t offset, DiskTuple found) {
      append(offset, found.bytes().first(std::min(found.bytes().size(), limit)));
    });
    return;
  }
  // One copy of the page serves all its tuples.
  const Bytes used = page.tuple_space();
  start_anew(slots_size + used.size() + kRoomForUpdates);
  tuples_start_ -= used.size();
  std::copy_n(used.data(), used.size(), bytes_.data() + tuples_start_);
  for (std::uint16_t offset = 1; offset <= page.last_offset(); ++offset) {
    const Bytes found = page.tuple(offset).bytes();
    if (!found.empty() && found.data() < used.data()) DiskPage::throw_bad_pointer(offset);
    const std::size_t within = found.empty() ? 0 : static_cast<std::size_t>(found.data() - used.data());
    set_slot(offset, tuples_start_ + within, found.size());
  }
  last_offset_ = page.last_offset();
}

void HeapPage::load(DiskPage page, std::span<const std::uint16_t> offsets) {
  std::size_t size = offsets.empty() ? 0 : offsets.back() * sizeof(Slot);
  for (const std::uint16_t offset : offsets) {
    const Bytes bytes = page.tuple(offset).bytes();
    prefetch_start(bytes);  // another core may have read the image
    size += bytes.size();
  }
  start_anew(size);
  for (const std::uint16_t offset : offsets) {
    if (const DiskTuple found = page.tuple(offset)) append(offset, found.bytes());
  }
}

// An update also adds a slot after the last, and a tuple before the first.
void HeapPage::prefetch_slot(std::uint16_t offset) const {
  if (offset == 0 || offset > last_offset_) return;
  prefetch_line(bytes_.data() + (offset - std::size_t{1}) * sizeof(Slot));
  prefetch_line(bytes_.data() + last_offset_ * sizeof(Slot));
  for (std::size_t back = 1; back <= std::min(tuples_start_, kPrefetchedBytes); back += kCacheLineSize)
    prefetch_line(bytes_.data() + tuples_start_ - back);
}

void HeapPage::prefetch_tuple(std::uint16_t offset) const { prefetch_start(tuple(offset).bytes()); }

void HeapPage::append(std::uint16_t offset, Bytes tuple) {
  std::memcpy(place(offset, tuple.size()), tuple.data(), tuple.size());
}

std::uint8_t* HeapPage::place(std::uint16_t offset, std::size_t size) {
  if (offset == 0 || offset > kMaxOffset || size < DiskTuple::kMinSize || size > kBlockSize) [[unlikely]] {
    throw_misplaced(offset, size);
  }
  if (offset <= last_offset_ && size <= slot(offset).size) {
    set_slot(offset, slot(offset).position, size);
    return bytes_.data() + slot(offset).position;
  }
  const std::size_t slots_size = std::max(offset, last_offset_) * sizeof(Slot);
  if (slots_size + size > tuples_start_) [[unlikely]] {
    make_room(slots_size + size);
  }
  if (offset > last_offset_ + 1)
    std::memset(bytes_.data() + last_offset_ * sizeof(Slot), 0, (offset - last_offset_) * sizeof(Slot));
  last_offset_ = std::max(offset, last_offset_);
  tuples_start_ -= size;
  set_slot(offset, tuples_start_, size);
  return bytes_.data() + tuples_start_;
}

[[gnu::flatten]] void HeapPage::put(std::uint16_t offset, Xid xmin, Bytes logged) {
  std::uint8_t* const to = place(offset, Tuple::kUnloggedPrefix + logged.size());
  std::memset(to, 0, Tuple::kUnloggedPrefix);
  store(to, xmin);
  std::memcpy(to + Tuple::kUnloggedPrefix, logged.data(), logged.size());
}

void HeapPage::erase(std::uint16_t offset) {
  if (tuple(offset)) set_slot(offset, 0, 0);
}

void HeapPage::set_deleter(std::uint16_t offset, Xid xmax) {
  constexpr std::uint16_t kAboutXmax = DiskTuple::kXmaxKeyShareLock | DiskTuple::kXmaxExclusiveLock |
                                       DiskTuple::kXmaxLockOnly | DiskTuple::kXmaxCommitted |
                                       DiskTuple::kXmaxInvalid | DiskTuple::kXmaxIsMulti;
  const DiskTuple found = tuple(offset);
  if (!found) return;
  std::uint8_t* const at = bytes_.data() + slot(offset).position;
  store(at + 4, xmax);
  store(at + DiskTuple::kInfomaskOffset, static_cast<std::uint16_t>(found.infomask() & ~kAboutXmax));
}

void HeapPage::overwrite_values(std::uint16_t offset, Bytes values) {
  const DiskTuple found = tuple(offset);
  if (!found) return;
  const Bytes old_values = Tuple(found.logged()).values();
  if (old_values.size() != values.size()) throw Error("an update in place changes the size of its tuple");
  std::memcpy(bytes_.data() + (old_values.data() - bytes_.data()), values.data(), values.size());
}

// Makes `size` bytes of room before the tuples, and leaves out those whose line pointers have been used
// again.
[[gnu::noinline]] void HeapPage::make_room(std::size_t size) {
  std::size_t needed = size;
  for (std::uint16_t offset = 1; offset <= last_offset_; ++offset) needed += slot(offset).size;
  // The room beyond a full page makes compaction rare.
  const bool fits_frame = needed + kRoomForUpdates / 2 <= PageFrames::kFrameSize;
  const std::size_t roomy = needed + needed / 2;
  const std::span<std::uint8_t> compact =
      frames_.allocate(fits_frame ? std::min(roomy, PageFrames::kFrameSize) : roomy);
  const std::span<std::uint8_t> old = std::exchange(bytes_, compact);
  std::copy_n(old.data(), last_offset_ * sizeof(Slot), bytes_.data());
  tuples_start_ = bytes_.size();
  for (std::uint16_t offset = 1; offset <= last_offset_; ++offset) {
    const Slot moved = slot(offset);
    tuples_start_ -= moved.size;
    std::memcpy(bytes_.data() + tuples_start_, old.data() + moved.position, moved.size);
    set_slot(offset, tuples_start_, moved.size);
  }
  frames_.release(old);
}

// For each line pointer:  | size, 2 bytes | tuple
void HeapPage::save(Buffer& out) const {
  for (std::uint16_t offset = 1; offset <= last_offset(); ++offset) {
    out.append_raw(static_cast<std::uint16_t>(slot(offset).size));
    out.append(tuple(offset).bytes());
  }
}

void HeapPage::restore(Bytes saved) {
  start_anew(saved.size() + kRoomForUpdates);
  ByteCursor in(saved);
  for (std::uint16_t offset = 1; !in.empty(); ++offset) {
    const Bytes bytes = in.take(in.read<std::uint16_t>("spilled tuple size"), "spilled tuple");
    if (!bytes.empty()) append(offset, bytes);
  }
}

}  // namespace walsift
