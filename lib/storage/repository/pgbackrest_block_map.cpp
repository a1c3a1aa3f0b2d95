// All numbers in a map are unsigned LEB128. After one of flags come the stretches of the file that lie in one
// backup each:
//   | header: reference << 3 | flags | [bundle] [offset or gap] | super blocks ... |
// and for each super block:
//   | stored size << 3 | flags | [plain size] [count [blocks to skip]] | a checksum for each block |

#include "storage/repository/pgbackrest_block_map.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/varint.h"
#include "storage/backup/file_content.h"

namespace walsift {
namespace {

constexpr std::uint64_t kMaxMappedBlockSize = std::uint64_t{64} << 20;
constexpr std::size_t kMaxOpenSuperBlocks = 16;
constexpr std::size_t kRunsAhead = 16;

class BlockMapParser {
 public:
  BlockMapParser(Bytes bytes, BlockMap& map, std::uint64_t blocks)
      : in_(bytes), map_(map), blocks_left_(blocks) {}

  void parse() {
    if ((number() & 1) != 0) throw Error("its block map is of a newer version than walsift reads");
    for (bool is_last = false; !is_last;) {
      const std::uint64_t header = number();
      is_last = (header & kIsLast) != 0;
      parse_stretch(header);
    }
    if (blocks_left_ != 0) throw Error("its block map has fewer blocks than the file");
  }

 private:
  static constexpr std::uint64_t kIsLast = 1;
  // In the header of a stretch, whose second and third bit mean other things for a known backup.
  static constexpr std::uint64_t kHasBundle = 2, kHasOffset = 4, kContinues = 2, kEndsAfterContinuing = 4;
  // In the header of a super block.
  static constexpr std::uint64_t kHasPlainSize = 2, kHasCount = 4;

  // What the map has said so far about one backup.
  struct Holder {
    SuperBlock latest;
    std::uint64_t blocks_per_super_block = 1;
    std::uint64_t next_block = 0;
  };

  std::uint64_t number() { return read_varint(in_, "its block map"); }

  void parse_stretch(std::uint64_t header) {
    const auto [entry, is_new] = holders_.try_emplace(header >> 3, Holder{{.reference = header >> 3}});
    Holder& holder = entry->second;
    if (is_new && (header & kHasBundle) != 0) holder.latest.bundle = number();
    std::uint64_t gap = 0;
    if (!is_new && (header & kContinues) != 0) {
      last_size_ = holder.latest.size;
      parse_blocks(holder, true);
      if ((header & kEndsAfterContinuing) != 0) return;
    } else if ((header & kHasOffset) != 0) {
      gap = number();
    }
    while (parse_super_block(holder, std::exchange(gap, 0))) {
    }
  }

  // False for the last of its stretch.
  bool parse_super_block(Holder& holder, std::uint64_t gap) {
    const std::uint64_t header = number(), size = header >> 3;
    holder.latest.offset += holder.latest.size + gap;
    // After the first, a size is a zigzag difference.
    holder.latest.size = last_size_ = last_size_ == 0 ? size : last_size_ + ((size >> 1) ^ (0 - (size & 1)));
    if ((header & kHasPlainSize) != 0) {
      const std::uint64_t plain = number();
      const std::uint64_t remainder = (plain & 1) != 0 ? number() : 0;
      holder.blocks_per_super_block = (plain >> 1) + (remainder + map_.block_size - 1) / map_.block_size;
    }
    holder.next_block = 0;
    parse_blocks(holder, (header & kHasCount) != 0);
    return (header & kIsLast) == 0;
  }

  void parse_blocks(Holder& holder, bool has_count) {
    std::uint64_t count = holder.blocks_per_super_block;
    if (has_count) {
      const std::uint64_t given = number();
      count = (given >> 1) + 1;
      if ((given & 1) != 0) holder.next_block += number();
    }
    if (count == 0 || count > blocks_left_ || holder.next_block > kMaxBackupFileSize / map_.block_size)
      throw Error("its block map has more blocks than the file");
    map_.checksums += as_text(in_.take(count * map_.checksum_size, "its block map"));
    map_.runs.push_back({holder.latest, holder.next_block, count});
    holder.next_block += count;
    blocks_left_ -= count;
  }

  ByteCursor in_;
  BlockMap& map_;
  std::uint64_t blocks_left_;
  std::uint64_t last_size_ = 0;
  std::map<std::uint64_t, Holder> holders_;
};

class MappedFileStream final : public ByteStream {
 public:
  MappedFileStream(std::string path, BlockMap map, std::uint64_t size, SuperBlockSource source)
      : ByteStream(std::move(path)), map_(std::move(map)), size_(size), source_(std::move(source)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    std::size_t done = 0;
    while (done < into.size() && (!pending_.empty() || run_ < map_.runs.size())) {
      if (pending_.empty()) read_block();
      const std::size_t count = std::min(pending_.size(), into.size() - done);
      std::memcpy(into.data() + done, pending_.data(), count);
      pending_ = pending_.subspan(count);
      done += count;
    }
    return done;
  }

 private:
  // Newer blocks interrupt an older backup's super block, which then goes on.
  struct OpenSuperBlock {
    SuperBlock home;
    StreamPtr content;
    std::uint64_t next_block = 0;
  };

  ByteStream& seek(const SuperBlock& home, std::uint64_t block) {
    if (open_.size() >= kMaxOpenSuperBlocks && !open_.contains(home.reference)) open_.erase(--open_.end());
    OpenSuperBlock& open = open_[home.reference];
    if (!open.content || open.home != home || open.next_block > block) {
      for (; prefetched_ < std::min(run_ + kRunsAhead, map_.runs.size()); ++prefetched_)
        source_.prefetch(map_.runs[prefetched_].home);
      open = {home, source_.open(home)};
    }
    if (block > open.next_block) open.content->skip((block - open.next_block) * map_.block_size);
    open.next_block = block + 1;
    return *open.content;
  }

  void read_block() {
    const BlockMap::Run& run = map_.runs[run_];
    ByteStream& content = seek(run.home, run.first + done_of_run_);
    const std::size_t size = std::min<std::uint64_t>(map_.block_size, size_ - block_ * map_.block_size);
    const std::span<std::uint8_t> block(buffer_.prepare(size), size);
    read_fully(content, block);
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(block.data(), block.size()));
    if (std::memcmp(hash.digest, map_.checksums.data() + block_ * map_.checksum_size, map_.checksum_size) !=
        0) {
      throw Error(
          fmt::format("\"{}\" is damaged: a block in the {} bytes from offset {} has a wrong checksum",
                      content.path(), run.home.size, run.home.offset),
          kUseSoundBackup);
    }
    pending_ = block;
    ++block_;
    if (++done_of_run_ == run.count) {
      ++run_;
      done_of_run_ = 0;
    }
  }

  BlockMap map_;
  std::uint64_t size_;
  SuperBlockSource source_;
  std::map<std::uint64_t, OpenSuperBlock> open_;
  std::size_t run_ = 0, prefetched_ = 0;
  std::uint64_t done_of_run_ = 0, block_ = 0;
  Buffer buffer_;
  Bytes pending_;
};

}  // namespace

BlockMap parse_block_map(Bytes bytes, std::uint64_t block_size, std::uint64_t checksum_size,
                         std::uint64_t file_size) {
  if (block_size == 0 || block_size > kMaxMappedBlockSize || checksum_size == 0 ||
      checksum_size > sizeof(XXH128_canonical_t) || file_size > kMaxBackupFileSize)
    throw Error("its size, or that of its blocks or their checksums, is not one that pgBackRest writes");
  BlockMap map{block_size, checksum_size};
  BlockMapParser(bytes, map, (file_size + block_size - 1) / block_size).parse();
  return map;
}

StreamPtr read_mapped_file(std::string path, BlockMap map, std::uint64_t file_size, SuperBlockSource source) {
  return std::make_unique<MappedFileStream>(std::move(path), std::move(map), file_size, std::move(source));
}

}  // namespace walsift
