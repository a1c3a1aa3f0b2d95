// The bytes of large values, appended to a row of files by a thread of the log's own.
#pragma once

#include <deque>
#include <set>

#include "base/early_syncs.h"
#include "base/first_failure.h"
#include "redo/values/log_segment.h"

namespace walsift {

struct LogRange {
  std::uint64_t offset = 0;
  std::uint32_t segment = 0;
  std::uint32_t size = 0;

  bool ends_at(const LogRange& next) const { return segment == next.segment && offset + size == next.offset; }
};

struct SegmentUse {
  std::uint64_t number = 0, size = 0;
  std::uint64_t live = 0;  // the bytes that have not been freed
};

// The log knows no keys, only how much of each segment is in use. It has one caller. Once a write has failed,
// no `sync` succeeds.
class ValueLog {
 public:
  // Segment N is the file PATH.N. What those files hold beyond `segments` is removed. With an empty path they
  // are temporary, and take only what `budget` bytes of memory cannot.
  ValueLog(std::string path, std::size_t budget, std::span<const SegmentUse> segments);
  ValueLog(const ValueLog&) = delete;
  ValueLog& operator=(const ValueLog&) = delete;
  ~ValueLog();

  LogRange append(Bytes bytes);
  const std::shared_ptr<LogSegment>& segment(std::uint32_t number) const { return segments_.at(number).data; }
  void free(LogRange range) { segments_.at(range.segment).use.live -= range.size; }

  // The segments whose live bytes should be appended anew. Nothing more is added to them.
  std::set<std::uint32_t> close_sparse_segments();
  // Their files stay until `remove_dropped_files`.
  void drop_empty_segments();
  void remove_dropped_files();
  // Overwrites freed bytes that have been synced.
  void wipe(LogRange range);

  void sync();
  std::vector<SegmentUse> segments() const;

 private:
  struct Segment {
    SegmentUse use;
    std::shared_ptr<LogSegment> data;
    bool needs_sync = false;
  };
  // A dropped segment keeps its blocks for as long as someone may read it.
  struct CachedBlock {
    std::weak_ptr<LogSegment> segment;
    std::uint64_t offset;
    std::uint8_t* data;
    std::size_t size = 0;
    std::size_t submitted = 0;
    std::shared_ptr<ThreadPool::Job> write;
  };

  void open_files(std::span<const SegmentUse> segments);
  std::string path_of(std::uint64_t number) const;
  std::uint64_t total_size() const;
  void start_segment();
  void sync_early(const std::shared_ptr<LogSegment>& segment);
  void start_block();
  LogSegment::Block fresh_block();
  ThreadPool& writer();
  LogSegment::Block evict_block();
  void start_write(CachedBlock& block);
  void finish_write(CachedBlock& block);

  const std::string path_;
  const std::size_t block_size_, max_blocks_;
  std::map<std::uint32_t, Segment> segments_;
  std::uint32_t last_number_ = 0;
  Segment* last_ = nullptr;  // null if it takes no more
  std::uint64_t last_limit_ = 0;
  std::deque<CachedBlock> blocks_;  // the oldest first
  std::size_t room_ = 0;            // in the last block, if that is the last segment's
  std::vector<std::string> dropped_;
  bool has_new_files_ = false;
  FirstFailure failure_;
  std::optional<ThreadPool> writer_, syncer_;
  std::optional<OrderedJobs<LogSegment::Block>> fresh_;
  std::optional<EarlySyncs> early_syncs_;
};

}  // namespace walsift
