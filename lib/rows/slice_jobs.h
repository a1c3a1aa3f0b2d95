// Parallel work on batches of changes, within a number of bytes.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "base/thread_pool.h"
#include "rows/change.h"

namespace walsift {

// Adjacent changes of a batch, for one job.
struct ChangeSlice {
  std::size_t begin, end;
  std::size_t max_size;
  std::size_t size = 0;  // of the output

  // Called after each change, with the size of the output so far. True ends the slice at that change.
  bool ends_at(std::size_t index, std::size_t output_size) {
    size = output_size;
    if (size < max_size) return false;
    end = index + 1;
    return true;
  }
};

// A batch's size says little about its output: values inflate, and a NULL or a default takes no room in a
// tuple. So a job stops once its output is large, and the rest of its slice is cut into new ones. Where the
// cuts fall depends on the batch and the memory alone, not on the threads.
//
// Results come in the order of the changes. The caller takes them while the queue is `full`.
template <class Result>
class SliceJobs {
 public:
  using Work = std::function<Result(ChangeSlice&)>;

  SliceJobs(ThreadPool& pool, std::size_t memory)
      : pool_(pool), memory_(memory), max_size_(std::clamp<std::size_t>(memory / 32, 1 << 20, 4 << 20)) {}
  SliceJobs(const SliceJobs&) = delete;
  SliceJobs& operator=(const SliceJobs&) = delete;
  ~SliceJobs() { cancel(); }

  // For the changes from `begin` up to `end`. `work` keeps the batch alive, and is called for each slice.
  void submit(const ChangeBatch& batch, std::size_t begin, std::size_t end, Work work) {
    // A batch ends with the row that makes it large, whose values are held as read and as output.
    const std::size_t input = kTupleBytes + batch.size() * sizeof(Change) + 2 * batch.large_bytes;
    entries_.push_back(
        {std::make_shared<Work>(std::move(work)), {begin, end, max_size_}, end, max_size_, input});
    start_jobs();
  }

  Result take() {
    pool_.wait(*entries_.front().job);
    Entry done = std::move(entries_.front());
    entries_.pop_front();
    --started_;
    held_ -= done.memory();
    cut_the_rest(done);
    start_jobs();
    return std::move(done.result).value();
  }

  void cancel() {
    for (const Entry& entry : entries_) {
      if (entry.job) pool_.cancel(*entry.job);
    }
    entries_.clear();
    started_ = held_ = 0;
  }

  bool empty() const { return entries_.empty(); }
  // Some room is left for cut slices, which would otherwise run one by one.
  bool full() const {
    return entries_.size() > started_ || started_ >= 2 * std::size_t{pool_.threads()} ||
           held_ > memory_ / 4 * 3;
  }
  bool ready() const { return !empty() && pool_.finished(*entries_.front().job); }

 private:
  static constexpr std::size_t kTupleBytes = 1 << 20;  // of a full batch

  struct Entry {
    std::shared_ptr<Work> work;
    ChangeSlice slice;
    std::size_t planned_end;
    std::size_t output, input;  // the bytes that it is expected to hold
    std::shared_ptr<ThreadPool::Job> job;
    std::optional<Result> result;

    std::size_t memory() const { return output + input; }
  };

  // The new slices are a little shorter than the one that was too long.
  void cut_the_rest(const Entry& done) {
    const std::size_t step = std::max<std::size_t>((done.slice.end - done.slice.begin) * 3 / 4, 1);
    const auto next = entries_.begin();
    for (std::size_t begin = done.slice.end; begin < done.planned_end; begin += step) {
      const std::size_t end = std::min(begin + step, done.planned_end);
      entries_.insert(next, {done.work,
                             {begin, end, max_size_},
                             end,
                             done.slice.size,
                             end == done.planned_end ? done.input : 0});
    }
  }

  // The first always runs.
  void start_jobs() {
    for (auto at = entries_.begin(); entries_.size() > started_; ++at) {
      Entry& entry = *at;
      if (entry.job) continue;
      const bool fits = held_ + entry.memory() <= memory_ && started_ < 4 * std::size_t{pool_.threads()};
      if (!fits && at != entries_.begin()) return;
      entry.job = pool_.submit([&entry] { entry.result.emplace((*entry.work)(entry.slice)); });
      ++started_;
      held_ += entry.memory();
    }
  }

  ThreadPool& pool_;
  const std::size_t memory_, max_size_;
  std::list<Entry> entries_;
  std::size_t started_ = 0, held_ = 0;
};

}  // namespace walsift
