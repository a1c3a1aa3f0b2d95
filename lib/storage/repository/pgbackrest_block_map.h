// pgBackRest's block incremental files. A backup stores the blocks that changed, packed together in super
// blocks, and then a map that tells for every block of the file which backup has it, and where.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/bytes.h"
#include "storage/io/stream.h"

namespace walsift {

struct SuperBlock {
  std::uint64_t reference = 0;  // the backup that has it, by its place in the manifest's list
  std::uint64_t bundle = 0;     // 0 if it lies in a file of its own
  std::uint64_t offset = 0, size = 0;

  bool operator==(const SuperBlock&) const = default;
};

struct BlockMap {
  // Blocks that follow one another both in the file and in a super block.
  struct Run {
    SuperBlock home;
    std::uint64_t first = 0, count = 0;  // within the super block
  };

  std::size_t block_size = 0;
  std::size_t checksum_size = 0;
  std::vector<Run> runs;  // in the order of the file
  std::string checksums;  // for each block, the start of its XXH3-128
};

// Throws an Error with no place, also if the map is not that of a file of `file_size` bytes.
BlockMap parse_block_map(Bytes bytes, std::uint64_t block_size, std::uint64_t checksum_size,
                         std::uint64_t file_size);

struct SuperBlockSource {
  std::function<StreamPtr(const SuperBlock&)> open;  // decrypted and inflated
  std::function<void(const SuperBlock&)> prefetch;
};

// The file's content, with each block held against its checksum.
StreamPtr read_mapped_file(std::string path, BlockMap map, std::uint64_t file_size, SuperBlockSource source);

}  // namespace walsift
