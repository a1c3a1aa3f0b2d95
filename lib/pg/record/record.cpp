#include "pg/record/record.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/error.h"
#include "pg/record/wal_page_header.h"

namespace walsift {
namespace {

using namespace record_format;

[[noreturn]] void refuse(const char* cause, std::uint64_t value) {
  throw Error(fmt::format("the record's checksum is right, but {} ({})", cause, value),
              "Check that a standard 64-bit build of PostgreSQL wrote this WAL.");
}

Compression image_compression(std::uint8_t flags, const ImageFlags& meaning) {
  if ((flags & meaning.pglz) != 0) return Compression::kPglz;
  if ((flags & meaning.lz4) != 0) return Compression::kLz4;
  if ((flags & meaning.zstd) != 0) return Compression::kZstd;
  return Compression::kNone;
}

// Until all headers are read, spans have their sizes but not their places.
Bytes unplaced(const ByteCursor& in, std::size_t size) {
  if (size > in.remaining()) refuse("a part is longer than the record", size);
  return in.rest().first(size);
}

// XLogRecordBlockImageHeader:
//   | length : 2 | hole offset : 2 | flags : 1 | hole length : 2, if there is a hole in a compressed image |
PageImage read_image_header(ByteCursor& in, const ImageFlags& meaning) {
  const auto length = in.read<std::uint16_t>("image length");
  const auto hole_offset = in.read<std::uint16_t>("hole offset");
  const auto flags = in.read<std::uint8_t>("image flags");
  const Compression compression = image_compression(flags, meaning);
  const bool has_hole = (flags & kImageHasHole) != 0;
  if (length == 0 || length > kBlockSize) refuse("a page image has an impossible length", length);

  auto hole_length = static_cast<std::uint16_t>(kBlockSize - length);
  if (compression != Compression::kNone) hole_length = has_hole ? in.read<std::uint16_t>("hole length") : 0;
  if (has_hole != (hole_length != 0) || has_hole != (hole_offset != 0) ||
      std::size_t{hole_offset} + hole_length > kBlockSize) {
    refuse("a page image has an impossible hole", hole_length);
  }
  return {unplaced(in, length), hole_offset, hole_length, compression, (flags & meaning.apply) != 0};
}

// XLogRecordBlockHeader, after its id:
//   | fork and flags : 1 | data length : 2 | image header | file : 12, unless as before | block number : 4 |
void read_block_header(ByteCursor& in, const Major& major, const BlockRef* previous, BlockRef& block) {
  const auto flags = in.read<std::uint8_t>("block flags");
  const auto length = in.read<std::uint16_t>("block data length");
  if (((flags & kHasData) != 0) != (length != 0)) refuse("a block's flags deny its data length", length);
  if (Fork{static_cast<std::uint8_t>(flags & kForkMask)} > Fork::kInit) {
    refuse("a block lies in an unknown fork", flags & kForkMask);
  }
  block.fork = Fork{static_cast<std::uint8_t>(flags & kForkMask)};
  block.will_init = (flags & kWillInit) != 0;
  block.data = unplaced(in, length);
  block.image = (flags & kHasImage) != 0 ? read_image_header(in, major.image_flags) : PageImage{};
  if ((flags & kSameFile) == 0) {
    block.file = load_file(in.take(sizeof(RelFile), "relation file").data());
  } else if (previous != nullptr) {
    block.file = previous->file;
  } else {
    refuse("its first block names no file", block.id);
  }
  block.number = in.read<std::uint32_t>("block number");
}

}  // namespace

Lsn RawRecord::end(std::uint32_t segment_size) const {
  Lsn at = lsn;
  std::size_t left = align_up(size(), 8);
  for (std::size_t room = kWalPageSize - at.value % kWalPageSize; left > room;) {
    left -= room;
    at = at + room;
    const std::size_t header =
        WalPageHeader::kSize + (at.value % segment_size == 0 ? SegmentHeader::kSize : 0);
    at = at + header;
    room = kWalPageSize - header;
  }
  return is_switch() ? round_up(at + left, segment_size) : at + left;
}

[[gnu::flatten]] void Record::decode(RawRecord raw_record, const Major& major) {
  raw_ = raw_record;
  major_ = &major;
  origin_.reset();
  top_xid_.reset();
  block_count_ = 0;
  if (const PlainRecord plain{raw_record}) {
    BlockRef& block = blocks_.front();
    block.id = 0;
    block.fork = Fork::kMain;
    block.will_init = plain.will_init();
    block.file = plain.file();
    block.number = plain.block();
    block.data = plain.data();
    block.image = {};
    main_ = plain.main();
    block_count_ = 1;
    return;
  }

  ByteCursor in({raw_.data + RawRecord::kHeaderSize, raw_.size() - RawRecord::kHeaderSize});
  std::size_t count = 0, announced = 0, main_size = 0;
  while (in.remaining() > announced) {
    const auto id = in.read<std::uint8_t>("block id");
    if (id < kMaxBlocks) {
      const BlockRef* const previous = count == 0 ? nullptr : &blocks_[count - 1];
      if (previous != nullptr && id <= previous->id) refuse("its block ids do not rise", id);
      BlockRef& block = blocks_[count++];
      block.id = id;
      read_block_header(in, major, previous, block);
      announced += block.data.size() + block.image.stored.size();
    } else if (id == kShortMainData || id == kLongMainData) {
      main_size = id == kShortMainData ? in.read<std::uint8_t>("main data length")
                                       : in.read<std::uint32_t>("main data length");
      announced += main_size;
      break;
    } else if (id == kOrigin) {
      origin_ = in.read<std::uint16_t>("replication origin");
    } else if (id == kTopXid) {
      top_xid_ = in.read<Xid>("top-level xid");
    } else {
      refuse("a block id is unknown", id);
    }
  }
  if (in.remaining() != announced) refuse("its parts do not add up to its length", raw_.size());

  const std::uint8_t* part = in.rest().data();
  for (BlockRef& block : std::span(blocks_.data(), count)) {
    block.image.stored = {part, block.image.stored.size()};
    block.data = {part + block.image.stored.size(), block.data.size()};
    part = block.data.data() + block.data.size();
  }
  main_ = {part, main_size};
  block_count_ = count;
}

void restore_page(const PageImage& image, std::span<std::uint8_t, kBlockSize> page) {
  const std::size_t size = kBlockSize - image.hole_length;
  const std::uint8_t* content = image.stored.data();
  if (image.compression != Compression::kNone || image.stored.size() != size) {
    decompress(image.compression, image.stored, page.first(size));
    content = page.data();
  } else {
    std::memcpy(page.data(), content, image.hole_offset);
  }
  std::uint8_t* const hole = page.data() + image.hole_offset;
  std::memmove(hole + image.hole_length, content + image.hole_offset, size - image.hole_offset);
  std::memset(hole, 0, image.hole_length);
}

}  // namespace walsift
