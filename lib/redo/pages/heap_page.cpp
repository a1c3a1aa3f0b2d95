#include "redo/pages/heap_page.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/error.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxOffset = (kBlockSize - DiskPage::kHeaderSize) / 4;
constexpr std::size_t kRoomForUpdates = 512;

[[noreturn, gnu::noinline]] void throw_misplaced(std::uint16_t offset, std::size_t size) {
  throw Error(fmt::format("no heap page can hold a tuple of {} bytes at line pointer {}", size, offset),
              "walsift reads only clusters with PostgreSQL's standard page size of 8 kB.");
}

}  // namespace

void HeapPage::clear() {
  slots_.clear();
  tuples_.clear();
}

void HeapPage::load(DiskPage page, std::size_t limit) {
  clear();
  slots_.reserve(page.last_offset() + kRoomForUpdates / 128);
  slots_.resize(page.last_offset());
  if (limit == kWholeTuples) {  // one copy of the page serves all its tuples
    const Bytes used = page.tuple_space();
    tuples_.prepare(used.size() + kRoomForUpdates);
    tuples_.append(used);
    page.for_each_tuple([&](std::uint16_t offset, DiskTuple found) {
      if (found.bytes().data() < used.data()) DiskPage::throw_bad_pointer(offset);
      slots_[offset - 1] = {static_cast<std::uint32_t>(found.bytes().data() - used.data()),
                            static_cast<std::uint32_t>(found.bytes().size())};
    });
    return;
  }
  tuples_.prepare(std::min(kBlockSize, limit * page.last_offset()));
  page.for_each_tuple([&](std::uint16_t offset, DiskTuple found) {
    append(offset, found.bytes().first(std::min(found.bytes().size(), limit)));
  });
}

void HeapPage::append(std::uint16_t offset, Bytes tuple) {
  std::memcpy(place(offset, tuple.size()), tuple.data(), tuple.size());
}

std::uint8_t* HeapPage::place(std::uint16_t offset, std::size_t size) {
  if (offset == 0 || offset > kMaxOffset || size < DiskTuple::kMinSize || size > kBlockSize) [[unlikely]] {
    throw_misplaced(offset, size);
  }
  const Slot slot{static_cast<std::uint32_t>(tuples_.size()), static_cast<std::uint32_t>(size)};
  if (offset == slots_.size() + 1) {
    slots_.push_back(slot);
  } else {
    if (offset > slots_.size()) slots_.resize(offset);
    slots_[offset - 1] = slot;
  }
  return tuples_.extend(size);
}

[[gnu::flatten]] void HeapPage::put(std::uint16_t offset, Xid xmin, Bytes logged) {
  reserve(logged.size());
  std::uint8_t* const to = place(offset, Tuple::kUnloggedPrefix + logged.size());
  std::memset(to, 0, Tuple::kUnloggedPrefix);
  store(to, xmin);
  std::memcpy(to + Tuple::kUnloggedPrefix, logged.data(), logged.size());
}

void HeapPage::erase(std::uint16_t offset) {
  if (tuple(offset)) slots_[offset - 1] = {};
}

void HeapPage::set_deleter(std::uint16_t offset, Xid xmax) {
  constexpr std::uint16_t kAboutXmax = DiskTuple::kXmaxKeyShareLock | DiskTuple::kXmaxExclusiveLock |
                                       DiskTuple::kXmaxLockOnly | DiskTuple::kXmaxCommitted |
                                       DiskTuple::kXmaxInvalid | DiskTuple::kXmaxIsMulti;
  const DiskTuple found = tuple(offset);
  if (!found) return;
  std::uint8_t* const at = tuples_.data() + slots_[offset - 1].position;
  store(at + 4, xmax);
  store(at + DiskTuple::kInfomaskOffset, static_cast<std::uint16_t>(found.infomask() & ~kAboutXmax));
}

void HeapPage::overwrite_values(std::uint16_t offset, Bytes values) {
  const DiskTuple found = tuple(offset);
  if (!found) return;
  const Bytes old_values = Tuple(found.logged()).values();
  if (old_values.size() != values.size()) throw Error("an update in place changes the size of its tuple");
  std::memcpy(tuples_.data() + (old_values.data() - tuples_.data()), values.data(), values.size());
}

// Leaves out the tuples whose line pointers have been used again.
[[gnu::noinline]] void HeapPage::make_room(std::size_t size) {
  std::size_t needed = size;
  for (const Slot slot : slots_) needed += slot.size;
  Buffer compact;
  // A new page will most likely be filled; the room beyond that makes compaction rare.
  compact.prepare(tuples_.empty() ? std::min(needed * 16, std::max(needed, kBlockSize))
                                  : std::max(needed + needed / 2, std::min(needed * 16, kBlockSize)));
  for (Slot& slot : slots_) {
    const Bytes bytes(tuples_.data() + slot.position, slot.size);
    slot.position = static_cast<std::uint32_t>(compact.size());
    compact.append(bytes);
  }
  tuples_ = std::move(compact);
}

// For each line pointer:  | size, 2 bytes | tuple
void HeapPage::save(Buffer& out) const {
  for (std::uint16_t offset = 1; offset <= last_offset(); ++offset) {
    out.append_raw(static_cast<std::uint16_t>(slots_[offset - 1].size));
    out.append(tuple(offset).bytes());
  }
}

void HeapPage::restore(Bytes saved) {
  clear();
  tuples_.prepare(saved.size());
  ByteCursor in(saved);
  for (std::uint16_t offset = 1; !in.empty(); ++offset) {
    const Bytes bytes = in.take(in.read<std::uint16_t>("spilled tuple size"), "spilled tuple");
    if (!bytes.empty()) append(offset, bytes);
  }
}

}  // namespace walsift
