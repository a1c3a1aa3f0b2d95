// The records of access/heapam_xlog.h that change rows. They are the hottest path, so all is inline.
#pragma once

#include "pg/record/packed.h"
#include "pg/record/record.h"

namespace walsift {

enum class HeapOp : std::uint8_t {
  kInsert = 0x00,
  kDelete = 0x10,
  kUpdate = 0x20,
  kTruncate = 0x30,
  kHotUpdate = 0x40,
  kConfirm = 0x50,
  kLock = 0x60,
  kInplace = 0x70,
};

// 0x10 to 0x30 prune, vacuum and freeze; which does what depends on the major.
enum class Heap2Op : std::uint8_t {
  kRewrite = 0x00,
  kVisible = 0x40,
  kMultiInsert = 0x50,
  kLockUpdated = 0x60,
  kNewCid = 0x70,
};

constexpr HeapOp heap_op(std::uint8_t info) { return static_cast<HeapOp>(info & 0x70); }
constexpr Heap2Op heap2_op(std::uint8_t info) { return static_cast<Heap2Op>(info & 0x70); }
// Whether block 0 starts out empty.
constexpr bool heap_inits_page(std::uint8_t info) { return (info & 0x80) != 0; }

// A tuple as WAL holds it: xl_heap_header, then the tuple from its byte 23 on.
//   0           2          4      5
//   | infomask2 | infomask | hoff | null bitmap, padding, data
struct LoggedTuple {
  static constexpr std::size_t kHeaderSize = 5;

  std::uint16_t infomask2;
  std::uint16_t infomask;
  std::uint8_t hoff;
  Bytes body;
};

inline LoggedTuple parse_logged_tuple(Bytes bytes) {
  ByteCursor in(bytes);
  return {.infomask2 = in.read<std::uint16_t>("infomask2"),
          .infomask = in.read<std::uint16_t>("infomask"),
          .hoff = in.read<std::uint8_t>("hoff"),
          .body = in.rest()};
}

// xl_heap_insert. The data of block 0 is a LoggedTuple, unless an image stands in for it.
struct HeapInsert {
  static constexpr std::size_t kSize = 3;
  static constexpr std::uint8_t kSpeculative = 0x04;

  std::uint16_t offset;
  std::uint8_t flags;
};

inline HeapInsert parse_heap_insert(Bytes main) {
  ByteCursor in(main);
  return {.offset = in.read<std::uint16_t>("offset"), .flags = in.read<std::uint8_t>("flags")};
}

inline HeapInsert parse_heap_insert(const Record& record) { return parse_heap_insert(record.main()); }

// xl_heap_delete
struct HeapDelete {
  static constexpr std::uint8_t kSuper = 0x08;  // takes back a speculative insert

  Xid xmax;
  std::uint16_t offset;
  std::uint8_t infobits;
  std::uint8_t flags;
};

inline HeapDelete parse_heap_delete(const Record& record) {
  ByteCursor in(record.main());
  return {.xmax = in.read<Xid>("xmax"),
          .offset = in.read<std::uint16_t>("offset"),
          .infobits = in.read<std::uint8_t>("infobits"),
          .flags = in.read<std::uint8_t>("flags")};
}

// xl_heap_update. Block 0 is the new page, and block 1 the old one if that is another.
struct HeapUpdate {
  static constexpr std::uint8_t kPrefixFromOld = 0x20;
  static constexpr std::uint8_t kSuffixFromOld = 0x40;

  Xid old_xmax;
  std::uint16_t old_offset;
  std::uint8_t old_infobits;
  std::uint8_t flags;
  Xid new_xmax;
  std::uint16_t new_offset;
};

inline HeapUpdate parse_heap_update(const Record& record) {
  ByteCursor in(record.main());
  return {.old_xmax = in.read<Xid>("old xmax"),
          .old_offset = in.read<std::uint16_t>("old offset"),
          .old_infobits = in.read<std::uint8_t>("infobits"),
          .flags = in.read<std::uint8_t>("flags"),
          .new_xmax = in.read<Xid>("new xmax"),
          .new_offset = in.read<std::uint16_t>("new offset")};
}

// Of a record with blocks: where the tuple lies that it updates or deletes. Later ones may be of the
// visibility map.
inline const BlockRef& old_page_of(const Record& record) {
  const BlockRef* const second = record.block(1);
  return second != nullptr && second->fork == Fork::kMain ? *second : record.blocks().front();
}

// The data of an update's block 0. The new tuple's data starts with `prefix` bytes of the old tuple's data
// and ends with `suffix` bytes of it; `tuple.body` lacks both.
struct UpdatedTuple {
  std::uint16_t prefix;
  std::uint16_t suffix;
  LoggedTuple tuple;
};

inline UpdatedTuple parse_updated_tuple(const HeapUpdate& update, Bytes block_data) {
  ByteCursor in(block_data);
  UpdatedTuple updated{};
  if (update.flags & HeapUpdate::kPrefixFromOld) updated.prefix = in.read<std::uint16_t>("prefix length");
  if (update.flags & HeapUpdate::kSuffixFromOld) updated.suffix = in.read<std::uint16_t>("suffix length");
  updated.tuple = parse_logged_tuple(in.rest());
  return updated;
}

// xl_heap_multi_insert
struct HeapMultiInsert {
  std::uint8_t flags = 0;
  std::uint16_t count = 0;
  Packed<std::uint16_t> offsets;  // empty if the page is new

  std::uint16_t offset(std::size_t index) const {
    return offsets.empty() ? static_cast<std::uint16_t>(index + 1) : offsets[index];
  }
};

inline HeapMultiInsert parse_heap_multi_insert(const Record& record) {
  ByteCursor in(record.main());
  HeapMultiInsert insert;
  insert.flags = in.read<std::uint8_t>("flags");
  in.align(2);
  insert.count = in.read<std::uint16_t>("tuple count");
  if (!heap_inits_page(record.info())) insert.offsets = {in, insert.count, "offsets"};
  return insert;
}

// The next xl_multi_insert_tuple; `block_data` is a cursor over all the data of block 0.
inline LoggedTuple read_multi_insert_tuple(ByteCursor& block_data) {
  block_data.align(2);
  const auto size = block_data.read<std::uint16_t>("tuple length");
  return parse_logged_tuple(block_data.take(LoggedTuple::kHeaderSize + size, "tuple"));
}

// xl_heap_confirm: the offset of the speculative insert that became a row.
inline std::uint16_t parse_heap_confirm(const Record& record) {
  return read_at<std::uint16_t>(record.main(), 0, "offset");
}

// xl_heap_inplace: the offset of the tuple. The data of block 0 replaces that tuple from its hoff on.
inline std::uint16_t parse_heap_inplace(const Record& record) {
  return read_at<std::uint16_t>(record.main(), 0, "offset");
}

}  // namespace walsift
