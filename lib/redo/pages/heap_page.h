// What WAL has shown of a heap page: the last tuple that each line pointer held. Pruning is not replayed, so
// dead tuples stay until their line pointer is used again; xmin and xmax tell which are alive.
#pragma once

#include "base/buffer.h"
#include "pg/page/disk_page.h"
#include "redo/pages/page_frames.h"

namespace walsift {

class HeapPage {
 public:
  // A limit on the bytes kept of each tuple.
  static constexpr std::size_t kWholeTuples = kBlockSize;

  explicit HeapPage(PageFrames& frames) : frames_(frames) {}
  HeapPage(const HeapPage&) = delete;
  HeapPage& operator=(const HeapPage&) = delete;
  ~HeapPage() { frames_.release(bytes_); }

  void clear();
  void load(DiskPage page, std::size_t limit);
  // Just the tuples at these line pointers, which rise.
  void load(DiskPage page, std::span<const std::uint16_t> offsets);

  // None if it is not known. It lives until the next `put`.
  DiskTuple tuple(std::uint16_t offset) const {
    if (offset == 0 || offset > last_offset_) return {};
    const Slot found = slot(offset);
    return DiskTuple(Bytes(bytes_.data() + found.position, found.size));
  }
  std::uint16_t last_offset() const { return last_offset_; }

  // Hints for the processor's cache. The second needs what the first brings.
  void prefetch_slot(std::uint16_t offset) const;
  void prefetch_tuple(std::uint16_t offset) const;

  // `logged` is in the form that Tuple reads, and lies outside this page.
  void put(std::uint16_t offset, Xid xmin, Bytes logged);
  void erase(std::uint16_t offset);
  void set_deleter(std::uint16_t offset, Xid xmax);
  void overwrite_values(std::uint16_t offset, Bytes values);

  std::size_t memory() const { return bytes_.size(); }
  void save(Buffer& out) const;
  void restore(Bytes saved);

 private:
  struct Slot {
    std::uint32_t position = 0;
    std::uint32_t size = 0;
  };

  Slot slot(std::uint16_t offset) const {
    return walsift::load<Slot>(bytes_.data() + (offset - std::size_t{1}) * sizeof(Slot));
  }
  void set_slot(std::uint16_t offset, std::size_t position, std::size_t size);
  void start_anew(std::size_t size);
  void append(std::uint16_t offset, Bytes tuple);
  std::uint8_t* place(std::uint16_t offset, std::size_t size);
  void make_room(std::size_t size);

  PageFrames& frames_;
  std::span<std::uint8_t> bytes_;  // | slots | free | tuples |
  std::size_t tuples_start_ = 0;
  std::uint16_t last_offset_ = 0;
};

}  // namespace walsift
