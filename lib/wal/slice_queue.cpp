#include "wal/slice_queue.h"

#include <algorithm>
#include <mutex>

#include "wal/record_scan.h"
#include "wal/slice_loader.h"

namespace walsift {
namespace {

constexpr std::size_t kFirstSliceSize = std::size_t{64} << 10;
constexpr std::size_t kSliceSize = std::size_t{256}
                                   << 10;  // so that those under way stay in the core's own cache

bool holds(const std::shared_ptr<Slice>& slice, Lsn lsn) {
  return slice && slice->begin <= lsn && lsn < slice->end;
}

}  // namespace

// Slices that nobody uses any more, kept for their memory. They may come back on any thread.
struct SliceQueue::Spares : std::enable_shared_from_this<Spares> {
  std::shared_ptr<Slice> take(Lsn begin, Lsn end) {
    std::unique_ptr<Slice> slice;
    {
      const std::lock_guard lock(mutex);
      if (!slices.empty()) {
        slice = std::move(slices.back());
        slices.pop_back();
      }
    }
    // One that once held a whole segment would tie its memory up for a few pages.
    if (!slice || slice->content.capacity() > 2 * std::max(end - begin, kSliceSize)) {
      slice = std::make_unique<Slice>();
    }
    slice->begin = begin;
    slice->end = end;
    return {slice.release(), [owner = weak_from_this()](Slice* used) {
              std::unique_ptr<Slice> spare(used);
              if (const auto spares = owner.lock()) spares->give(std::move(spare));
            }};
  }

  void give(std::unique_ptr<Slice> slice) {
    constexpr std::size_t kMaxSpares = 16;
    slice->runs.resize(1);
    if (slice->runs.front().joined.capacity() > kSliceSize) slice->runs.front().joined = {};
    const std::lock_guard lock(mutex);
    if (slices.size() < kMaxSpares) slices.push_back(std::move(slice));
  }

  std::mutex mutex;
  std::vector<std::unique_ptr<Slice>> slices;
};

SliceQueue::SliceQueue(const LineageView& source, const ReadOptions& options, ThreadPool& pool)
    : source_(source),
      options_(options),
      max_window_(pool.threads() == 1 ? 0 : 2 * std::size_t{pool.threads()}),
      spares_(std::make_shared<Spares>()),
      jobs_(pool) {}

const std::shared_ptr<Slice>& SliceQueue::at(Lsn lsn) {
  if (holds(current_, lsn)) return current_;
  if (holds(previous_, lsn)) return previous_;
  previous_ = std::move(current_);
  if (queued_.empty() || lsn < queued_.front() || lsn >= planned_) {
    jobs_.cancel();
    queued_.clear();
    if (!previous_ || lsn < previous_->end || lsn - previous_->end >= source_.segment_size()) {
      slice_size_ = kFirstSliceSize;
      window_ = 0;
    }
    planned_ = round_down(lsn, kWalPageSize);
    submit_next();
  }
  while (!holds(current_, lsn)) {
    current_.reset();
    while (has_room()) submit_next();
    current_ = jobs_.take();
    queued_.pop_front();
    if (current_->flaw && options_.observe_flaw) options_.observe_flaw(*current_->flaw);
  }
  window_ = std::min(window_ + 1, max_window_);
  return current_;
}

void SliceQueue::forget() {
  jobs_.cancel();
  queued_.clear();
  current_.reset();
  previous_.reset();
  opened_.reset();
}

bool SliceQueue::has_room() const {
  const std::uint64_t next_size = file_ ? slice_size_ : source_.segment_size();
  const std::size_t window = file_ ? window_ : (window_ + 1) / 2;  // whole segments make long jobs
  return queued_.size() <= window && !missing_ && planned_ < options_.end &&
         planned_ - queued_.front() + 2 * next_size <= options_.memory;
}

void SliceQueue::open_segment() {
  opened_ = round_down(planned_, source_.segment_size());
  file_.reset();
  missing_ = false;
  try {
    SegmentFiles files = source_.archive.find_segment(source_.lineage, planned_);
    missing_ = files.copies.empty();
    if (files.copies.size() != 1 || files.copies.front().must_be_read_whole()) return;
    WalFile& file = files.copies.front();
    const Input input = file.open();
    if (input.compressed()) return;
    file.extent = input.extent();
    file_ = std::make_shared<const WalFile>(std::move(file));
    limit_ = files.limit;
  } catch (const Error&) {
    return;  // Loading the segment meets the same error, and reports it in its turn.
  }
}

void SliceQueue::submit_next() {
  const Lsn segment = round_down(planned_, source_.segment_size());
  if (opened_ != segment) open_segment();
  const Lsn begin = file_ ? planned_ : segment;
  planned_ = segment + source_.segment_size();
  if (file_) planned_ = std::min(planned_, begin + slice_size_);
  slice_size_ = std::min(2 * slice_size_, kSliceSize);

  queued_.push_back(begin);
  jobs_.submit([this, begin, end = planned_, file = file_, limit = limit_] {
    std::shared_ptr<Slice> slice = spares_->take(begin, end);
    if (file) {
      load_pages(source_, *file, limit, *slice);
    } else {
      load_segment(source_, *slice);
    }
    slice->runs.resize(1);
    // The reader will enter the slice that holds its start at some other record.
    const auto from = begin < options_.start ? std::nullopt : predict_run(source_, *slice);
    scan_records(*slice, options_, from.value_or(kMaxLsn), slice->runs.front());
    return slice;
  });
}

}  // namespace walsift
