// Heap pages as they lie on disk.
#pragma once

#include <algorithm>

#include "base/bytes.h"
#include "pg/ids.h"
#include "pg/page/tuple.h"

namespace walsift {

// A tuple with its whole header, as a page holds it:
//   0      4      8            12     18
//   | xmin | xmax | command id | ctid | Tuple
class DiskTuple {
 public:
  static constexpr std::size_t kMinSize = Tuple::kUnloggedPrefix + Tuple::kHeaderSize;
  static constexpr std::size_t kInfomaskOffset = 20;

  // Bits of the infomask.
  static constexpr std::uint16_t kXmaxKeyShareLock = 0x0010;
  static constexpr std::uint16_t kXmaxExclusiveLock = 0x0040;
  static constexpr std::uint16_t kXmaxLockOnly = 0x0080;
  static constexpr std::uint16_t kXminCommitted = 0x0100;
  static constexpr std::uint16_t kXminInvalid = 0x0200;  // with kXminCommitted: frozen
  static constexpr std::uint16_t kXmaxCommitted = 0x0400;
  static constexpr std::uint16_t kXmaxInvalid = 0x0800;
  static constexpr std::uint16_t kXmaxIsMulti = 0x1000;

  DiskTuple() = default;
  explicit DiskTuple(Bytes bytes) : bytes_(bytes) {}  // of kMinSize or more

  explicit operator bool() const { return !bytes_.empty(); }
  Bytes bytes() const { return bytes_; }
  // In the form that Tuple reads; empty if there is no tuple.
  Bytes logged() const { return bytes_.empty() ? bytes_ : bytes_.subspan(Tuple::kUnloggedPrefix); }

  Xid xmin() const { return load<Xid>(bytes_.data()); }
  Xid xmax() const { return load<Xid>(bytes_.data() + 4); }
  std::uint16_t infomask() const { return load<std::uint16_t>(bytes_.data() + kInfomaskOffset); }

  // Whether xmax, or a member of it, deleted or updated the tuple, and is not hinted to have aborted.
  bool has_deleter() const {
    // Before 9.3 a lock had no bit of its own, and pg_upgrade keeps such tuples.
    const bool old_lock =
        (infomask() & (kXmaxIsMulti | kXmaxKeyShareLock | kXmaxExclusiveLock)) == kXmaxExclusiveLock;
    return xmax() != Xid{} && (infomask() & (kXmaxInvalid | kXmaxLockOnly)) == 0 && !old_lock;
  }
  bool hinted_aborted() const { return (infomask() & (kXminCommitted | kXminInvalid)) == kXminInvalid; }
  bool is_frozen() const { return (~infomask() & (kXminCommitted | kXminInvalid)) == 0; }
  bool hinted_deleted() const { return has_deleter() && (infomask() & kXmaxCommitted) != 0; }

 private:
  Bytes bytes_;
};

// A page as PostgreSQL stores it (PageHeaderData), borrowed:
//   0     8          10      12      14      16        18        20          24
//   | LSN | checksum | flags | lower | upper | special | version | prune xid | line pointers ... tuples
// A line pointer has 15 bits of position, 2 of state and 15 of length.
class DiskPage {
 public:
  static constexpr std::size_t kHeaderSize = 24;

  // Of kBlockSize, unless `lacks_only_its_hole`.
  explicit DiskPage(Bytes bytes) : bytes_(bytes) {}

  // Whether these are a page's bytes with all between `lower` and `upper` left out, as in most images.
  static bool lacks_only_its_hole(Bytes bytes, std::size_t hole_offset) {
    const DiskPage page(bytes);
    return hole_offset >= kHeaderSize && hole_offset <= bytes.size() && page.field(12) == hole_offset &&
           page.field(14) == hole_offset + page.left_out();
  }

  // False for a page of an index or a sequence, and for one that was never initialized.
  bool is_heap() const {
    return field(16) == kBlockSize && field(12) >= kHeaderSize && field(12) <= kBlockSize;
  }
  // Whether a whole heap page's header, line pointers and tuples' headers fit together.
  bool is_well_formed() const;
  std::uint16_t last_offset() const { return static_cast<std::uint16_t>((field(12) - kHeaderSize) / 4); }
  Bytes tuple_space() const { return bytes_.last(kBlockSize - std::min(field(14), kBlockSize)); }

  // None if the line pointer is unused, dead or a redirect.
  DiskTuple tuple(std::uint16_t offset) const {
    if (offset == 0 || offset > last_offset()) return {};
    const auto pointer = load<std::uint32_t>(bytes_.data() + kHeaderSize + (offset - std::size_t{1}) * 4);
    if ((pointer >> 15 & 3) != 1) return {};
    const std::size_t position = pointer & 0x7FFF;
    const std::size_t size = pointer >> 17;
    if (size < DiskTuple::kMinSize || position + size > kBlockSize ||
        (left_out() != 0 && position < field(14))) [[unlikely]] {
      throw_bad_pointer(offset);
    }
    return DiskTuple(bytes_.subspan(position - left_out(), size));
  }

  void for_each_tuple(auto&& visit) const {
    for (std::uint16_t offset = 1; offset <= last_offset(); ++offset) {
      if (const DiskTuple found = tuple(offset)) visit(offset, found);
    }
  }

  [[noreturn]] static void throw_bad_pointer(std::uint16_t offset);

 private:
  std::size_t field(std::size_t at) const { return load<std::uint16_t>(bytes_.data() + at); }
  std::size_t left_out() const { return kBlockSize - bytes_.size(); }

  Bytes bytes_;
};

}  // namespace walsift
