// Where each live value lies in a TOAST file, so that any thread can take values straight from its pages.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/thread_pool.h"
#include "redo/backup/relation_pages.h"

namespace walsift {

// Consecutive blocks that hold chunks of one value.
struct ValuePlace {
  Oid value{};
  std::uint32_t block = 0, count = 0;

  auto operator<=>(const ValuePlace&) const = default;
};

// Places by value. Beyond the budget they go to a temporary file, in sorted runs.
class ValuePlaces {
 public:
  explicit ValuePlaces(std::size_t memory) : memory_(memory) {}

  void add(std::span<const ValuePlace> places);
  // Call it once, after the last `add`.
  void finish();
  // Appends those of the values, which are sorted. Any thread may call it.
  void find(std::span<const Oid> values, std::vector<ValuePlace>& found) const;

 private:
  // Part of a run, which is read whole.
  struct Leaf {
    Oid first, last;
    std::uint32_t count;
    std::uint64_t offset;
  };

  void spill();

  std::size_t memory_;
  std::vector<ValuePlace> places_;
  std::optional<File> file_;
  std::uint64_t file_size_ = 0;
  std::vector<std::vector<Leaf>> runs_;
};

class ToastIndex {
 public:
  struct Wanted {
    Oid value;
    std::span<std::uint8_t> out;  // of its stored size
    bool is_found = false;
  };

  // The pool reads up to `ahead` ranges at a time.
  ToastIndex(const RelationPages& file, ThreadPool& pool, std::size_t ahead, std::size_t memory)
      : file_(file), ranges_(file.cutter()), places_(memory), scans_(pool, ahead) {}

  // The index is built a range at a time, which also checks the file.
  bool is_built() const { return built_blocks_ == file_.block_count(); }
  std::uint32_t built_blocks() const { return built_blocks_; }
  void build_more();

  // Once it is built, any thread may call this. Each page is read once for all the values.
  void fetch(std::span<Wanted> values) const;

 private:
  struct Scanned {
    BlockRange range;
    RangeContent content;
    std::vector<ValuePlace> places;
  };

  Scanned scan(const BlockRange& range) const;

  RelationPages file_;
  RangeCutter ranges_;
  PartCheck check_;
  ValuePlaces places_;
  std::map<std::uint32_t, RangeCutter> parts_;  // by first block; they keep a packed part unpacked
  std::uint32_t submitted_blocks_ = 0, built_blocks_ = 0;
  OrderedJobs<Scanned> scans_;
};

}  // namespace walsift
