// A WAL record: its header, its blocks and its data.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "base/bytes.h"
#include "pg/ids.h"
#include "pg/page/compression.h"
#include "pg/version/major.h"

namespace walsift {

// Resource managers; 128 and above are custom ones.
enum class Rmgr : std::uint8_t {
  kXlog,
  kTransaction,
  kStorage,
  kClog,
  kDatabase,
  kTablespace,
  kMultiXact,
  kRelMap,
  kStandby,
  kHeap2,
  kHeap,
  kBtree,
  kHash,
  kGin,
  kGist,
  kSequence,
  kSpGist,
  kBrin,
  kCommitTs,
  kReplicationOrigin,
  kGeneric,
  kLogicalMessage,
};

// A whole record in contiguous memory, its checksum verified. It starts with XLogRecord:
//   0         4     8      16     17     18    20    24
//   | tot_len | xid | prev | info | rmid | pad | crc | block headers, block data, main data
struct RawRecord {
  static constexpr std::size_t kHeaderSize = 24;

  const std::uint8_t* data;
  Lsn lsn;

  std::uint32_t size() const { return load<std::uint32_t>(data); }
  Xid xid() const { return load<Xid>(data + 4); }
  Lsn previous() const { return {load<std::uint64_t>(data + 8)}; }
  std::uint8_t info() const { return data[16]; }
  Rmgr rmgr() const { return Rmgr{data[17]}; }

  // XLOG SWITCH: the rest of the segment is unused.
  bool is_switch() const { return rmgr() == Rmgr::kXlog && (info() & 0xF0) == 0x40; }
  // After its last byte and its padding; after a SWITCH, the end of the segment.
  Lsn end(std::uint32_t segment_size) const;
};

struct PageImage {
  Bytes stored;  // empty if the block has no image
  std::uint16_t hole_offset;
  std::uint16_t hole_length;
  Compression compression;
  bool apply;  // false for an image that only serves wal_consistency_checking
};

struct BlockRef {
  std::uint8_t id;
  Fork fork;
  bool will_init;
  RelFile file;
  std::uint32_t number;
  Bytes data;
  PageImage image;

  bool has_image() const { return !image.stored.empty(); }
};

// GCC copies a whole one through the stack in pieces that do not match, which stalls the processor.
inline RelFile load_file(const std::uint8_t* from) {
  return {load<Oid>(from), load<Oid>(from + 4), load<Oid>(from + 8)};
}

namespace record_format {

// Ids above those of blocks announce the other parts of a record.
inline constexpr std::uint8_t kShortMainData = 255, kLongMainData = 254, kOrigin = 253, kTopXid = 252;

inline constexpr std::uint8_t kForkMask = 0x0F, kHasImage = 0x10, kHasData = 0x20, kWillInit = 0x40,
                              kSameFile = 0x80;
inline constexpr std::uint8_t kImageHasHole = 0x01;

}  // namespace record_format

// Most records have one block, of the main fork and with no image, and short main data:
//   0      1       2             4      16      20    21            22
//   | id 0 | flags | data length | file | block | 255 | main length | data | main data
class PlainRecord {
 public:
  static constexpr std::size_t kHeadersSize = RawRecord::kHeaderSize + 22;

  explicit PlainRecord(RawRecord record) : data_(record.data) {}

  // Whether it has that shape, and is well formed. The rest may be called only then.
  explicit operator bool() const {
    using namespace record_format;
    const std::size_t size = load<std::uint32_t>(data_);
    return size > kHeadersSize && field(0) == 0 &&
           (field(1) & ~kWillInit) == (data().empty() ? 0 : kHasData) && field(20) == kShortMainData &&
           kHeadersSize + data().size() + field(21) == size;
  }

  bool will_init() const { return (field(1) & record_format::kWillInit) != 0; }
  RelFile file() const { return load_file(data_ + RawRecord::kHeaderSize + 4); }
  std::uint32_t block() const { return field<std::uint32_t>(16); }
  Bytes data() const { return {data_ + kHeadersSize, field<std::uint16_t>(2)}; }
  Bytes main() const { return {data_ + kHeadersSize + data().size(), field(21)}; }

 private:
  template <class T = std::uint8_t>
  T field(std::size_t offset) const {
    return load<T>(data_ + RawRecord::kHeaderSize + offset);
  }

  const std::uint8_t* data_;
};

// A record cut into its parts, which point into the raw record. Made to be reused from record to record.
class Record {
 public:
  static constexpr std::size_t kMaxBlocks = 33;

  // Throws if the parts do not add up.
  void decode(RawRecord raw_record, const Major& major);

  Lsn lsn() const { return raw_.lsn; }
  Xid xid() const { return raw_.xid(); }
  Rmgr rmgr() const { return raw_.rmgr(); }
  // The resource manager's own four bits of xl_info.
  std::uint8_t info() const { return raw_.info() & 0xF0; }
  RawRecord raw() const { return raw_; }
  const Major& major() const { return *major_; }

  Bytes main() const { return main_; }
  std::span<const BlockRef> blocks() const { return {blocks_.data(), block_count_}; }  // by rising id
  const BlockRef* block(std::uint8_t id) const {
    for (const BlockRef& candidate : blocks()) {
      if (candidate.id == id) return &candidate;
    }
    return nullptr;
  }
  std::optional<std::uint16_t> origin() const { return origin_; }
  std::optional<Xid> top_xid() const { return top_xid_; }

 private:
  RawRecord raw_{};
  const Major* major_ = nullptr;
  Bytes main_;
  std::optional<std::uint16_t> origin_;
  std::optional<Xid> top_xid_;
  std::size_t block_count_ = 0;
  std::array<BlockRef, kMaxBlocks> blocks_{};
};

// Inflates the image and fills its hole with zeros.
void restore_page(const PageImage& image, std::span<std::uint8_t, kBlockSize> page);

}  // namespace walsift
