#include "wal/slice_queue.h"

#include <algorithm>

#include "wal/record_scan.h"
#include "wal/slice_loader.h"

namespace walsift {
namespace {

constexpr std::size_t kFirstSliceSize = std::size_t{64} << 10;
constexpr std::size_t kSliceSize = std::size_t{256}
                                   << 10;  // so that those under way stay in the core's own cache
// How far the index is consulted for the next slice to read, which bounds the summaries that are held.
constexpr std::size_t kSegmentsInSight = 16;
constexpr std::size_t kMaxAnnounced = std::size_t{256} << 20;

bool holds(const std::shared_ptr<Slice>& slice, Lsn lsn) {
  return slice && slice->begin <= lsn && lsn < slice->end;
}

std::optional<FileExtent> plain_extent(const WalFile& file) {
  if (file.must_be_read_whole()) return std::nullopt;
  const Input input = file.open();
  return input.compressed() ? std::nullopt : std::optional(input.extent());
}

std::shared_ptr<Slice> lend_slice(const ObjectPool<Slice>& spares, Lsn begin, Lsn end) {
  std::unique_ptr<Slice> slice = spares.take();
  // One that once held a whole segment would tie its memory up for a few pages.
  if (!slice || slice->content.capacity() > 2 * std::max(end - begin, kSliceSize))
    slice = std::make_unique<Slice>();
  slice->begin = begin;
  slice->end = end;
  return spares.lend(std::move(slice), [](Slice& used) {
    used.runs.resize(1);
    if (used.runs.front().joined.capacity() > kSliceSize) used.runs.front().joined = {};
    return true;
  });
}

}  // namespace

SliceQueue::SliceQueue(const LineageView& source, const ReadOptions& options, ThreadPool& pool,
                       IndexCursor* index)
    : source_(source),
      options_(options),
      index_(index),
      max_window_(pool.threads() == 1 ? 0 : 2 * std::size_t{pool.threads()}),
      jobs_(pool) {}

const std::shared_ptr<Slice>& SliceQueue::at(Lsn lsn) {
  if (holds(current_, lsn)) return current_;
  if (holds(previous_, lsn)) return previous_;
  previous_ = std::move(current_);
  if (std::ranges::none_of(queued_, [&](Queued slice) { return slice.begin <= lsn && lsn < slice.end; })) {
    jobs_.cancel();
    queued_.clear();
    if (!previous_ || lsn < previous_->end || lsn - previous_->end >= source_.segment_size()) {
      slice_size_ = kFirstSliceSize;
      window_ = streak_ = 0;
      announced_.clear();
    }
    planned_ = round_down(lsn, kWalPageSize);
    submit_next();
  }
  while (!holds(current_, lsn)) {
    current_.reset();
    read_ahead(lsn);
    if (remote_) announce(lsn);
    current_ = jobs_.take();
    queued_.pop_front();
    if (current_->flaw && options_.observe_flaw) options_.observe_flaw(*current_->flaw);
  }
  window_ = std::min(window_ + 1, max_window_);
  ++streak_;
  return current_;
}

void SliceQueue::forget() {
  jobs_.cancel();
  queued_.clear();
  current_.reset();
  previous_.reset();
  opened_.reset();
}

void SliceQueue::read_ahead(Lsn lsn) {
  const Lsn horizon = lsn + (kSegmentsInSight + window_) * source_.segment_size();
  while (has_room()) {
    planned_ = round_down(next_needed(planned_, horizon), kWalPageSize);
    if (planned_ >= std::min(horizon, options_.end)) return;
    submit_next();
  }
}

Lsn SliceQueue::next_needed(Lsn from, Lsn horizon) {
  return index_ != nullptr ? index_->next_needed(from, horizon) : from;
}

// A request mostly waits, so a store is asked for more segments than there are threads. It keeps them on
// disk.
void SliceQueue::announce(Lsn lsn) {
  const std::uint32_t size = source_.segment_size();
  const std::size_t ahead = std::min({2 * streak_, kSegmentsInSight, kMaxAnnounced / size});
  const Lsn horizon = std::min(planned_ + 2 * kSegmentsInSight * size, options_.end);
  while (!announced_.empty() && announced_.front() <= lsn) announced_.pop_front();
  while (announced_.size() < ahead) {
    const Lsn next =
        next_needed(announced_.empty() ? planned_ : std::max(planned_, announced_.back() + size), horizon);
    if (next >= horizon) return;
    const SegmentFiles files = source_.archive.find_segment(source_.lineage, next);
    if (files.copies.empty()) return;
    for (const WalFile& file : files.copies) file.prefetch();
    announced_.push_back(round_down(next, size));
  }
}

// The slice before the queue's first is still in use.
bool SliceQueue::has_room() const {
  std::uint64_t memory = 2 * (file_ ? slice_size_ : source_.segment_size());
  for (const Queued slice : queued_) memory += slice.end - slice.begin;
  // Whole segments make long jobs, so one for each thread is enough.
  const std::size_t window = file_ ? window_ : std::min(window_, max_window_ / 2);
  return queued_.size() <= window && !missing_ && planned_ < options_.end && memory <= options_.memory;
}

void SliceQueue::open_segment() {
  opened_ = round_down(planned_, source_.segment_size());
  file_.reset();
  missing_ = remote_ = false;
  summarises_ = index_ != nullptr && index_->lacks_summaries(planned_);
  try {
    SegmentFiles files = source_.archive.find_segment(source_.lineage, planned_);
    missing_ = files.copies.empty();
    remote_ = std::ranges::any_of(files.copies, &WalFile::is_remote);
    if (files.copies.size() != 1) return;
    WalFile& file = files.copies.front();
    std::optional<FileExtent> plain = plain_extent(file);
    if (!plain) plain = source_.archive.unpacked(file);
    if (!plain) return;
    file.extent = std::move(*plain);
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
  // Slices end at the same places in every pass, so a run that the index knows takes just one of them.
  if (file_) planned_ = std::min(planned_, round_up(begin + slice_size_ / 2, slice_size_));
  slice_size_ = std::min(2 * slice_size_, kSliceSize);

  queued_.push_back({begin, planned_});
  auto read = [this, begin, end = planned_, file = file_, limit = limit_, summarises = summarises_,
               prepares = prepares_] {
    std::shared_ptr<Slice> slice = lend_slice(spares_, begin, end);
    if (file) {
      load_pages(source_, *file, limit, *slice);
    } else {
      load_segment(source_, *slice);
    }
    slice->summarised = summarises;
    slice->runs.resize(1);
    // The reader will enter the slice that holds its start at some other record.
    const auto from = begin < options_.start ? std::nullopt : predict_run(source_, *slice);
    RecordRun& run = slice->runs.front();
    scan_records(source_, *slice, options_, from.value_or(kMaxLsn), run);
    if (prepares && run.records.size() > 1)
      run.prepared = options_.prepare(std::span(run.records).subspan(1));
    return slice;
  };
  jobs_.submit(std::move(read), file_ && !remote_ ? JobLength::kShort : JobLength::kLong);
}

}  // namespace walsift
