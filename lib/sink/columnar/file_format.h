// What the kinds of batch file have in common.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sink/columnar/block.h"

namespace walsift {

// A block, encoded and compressed.
struct Chunk {
  // One column's share of `bytes`, for a format that regroups chunks by column.
  struct Page {
    std::size_t offset = 0, size = 0, inflated_size = 0;
    std::size_t values = 0, nulls = 0;
    bool unordered = false;  // it holds values that no bounds describe
    bool min_exact = true, max_exact = true;
    std::string min, max;
  };

  std::size_t rows = 0;
  Buffer bytes;
  std::vector<Page> pages;

  std::size_t memory() const { return bytes.capacity() + pages.size() * sizeof(Page); }
};

using WriteBytes = std::function<void(Bytes)>;

// Puts chunks together into one file, which is cheap.
class ChunkJoiner {
 public:
  virtual ~ChunkJoiner() = default;

  virtual void add_group(std::span<const Chunk> chunks) = 0;
  virtual void finish() {}
};

// A kind of batch file. Blocks are encoded independently, on any thread.
struct FileFormat {
  std::string_view name;
  std::string_view extension;
  Audience audience;
  Chunk (*encode)(std::span<const Field> fields, const Block& block);
  std::unique_ptr<ChunkJoiner> (*join)(std::span<const Field> fields, WriteBytes write);
  // A file that was written with these fields, as chunks that can be joined again. Null where files can be
  // put end to end.
  std::vector<Chunk> (*split)(std::span<const Field> fields, Bytes file) = nullptr;

  bool joins_end_to_end() const { return split == nullptr; }
};

}  // namespace walsift
