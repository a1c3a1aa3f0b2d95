#pragma once

#include <vector>

#include "base/buffer.h"
#include "pg/page/disk_page.h"

namespace walsift {

// What WAL has shown of a heap page: the last tuple that each line pointer held. Pruning is not replayed, so
// dead tuples stay until their line pointer is used again; xmin and xmax tell which are alive.
class HeapPage {
 public:
  // A limit on the bytes kept of each tuple.
  static constexpr std::size_t kWholeTuples = kBlockSize;

  void clear();
  void load(DiskPage page, std::size_t limit);

  // None if it is not known. It lives until the next `put` or `reserve`.
  DiskTuple tuple(std::uint16_t offset) const {
    if (offset == 0 || offset > slots_.size()) return {};
    const Slot slot = slots_[offset - 1];
    return DiskTuple(Bytes(tuples_.data() + slot.position, slot.size));
  }
  std::uint16_t last_offset() const { return static_cast<std::uint16_t>(slots_.size()); }

  // After this, a `put` of up to `size` bytes moves no tuple.
  void reserve(std::size_t size) {
    if (Tuple::kUnloggedPrefix + size > tuples_.capacity() - tuples_.size()) [[unlikely]] {
      make_room(Tuple::kUnloggedPrefix + size);
    }
  }
  // `logged` is in the form that Tuple reads.
  void put(std::uint16_t offset, Xid xmin, Bytes logged);
  void erase(std::uint16_t offset);
  void set_deleter(std::uint16_t offset, Xid xmax);
  void overwrite_values(std::uint16_t offset, Bytes values);

  std::size_t memory() const { return sizeof(*this) + tuples_.capacity() + slots_.capacity() * sizeof(Slot); }
  void save(Buffer& out) const;
  void restore(Bytes saved);

 private:
  struct Slot {
    std::uint32_t position = 0;
    std::uint32_t size = 0;
  };

  void append(std::uint16_t offset, Bytes tuple);
  std::uint8_t* place(std::uint16_t offset, std::size_t size);
  void make_room(std::size_t size);

  std::vector<Slot> slots_;
  Buffer tuples_;
};

}  // namespace walsift
