// The shared threads, and jobs whose results come back in order.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace walsift {

// A short job takes about a tenth of a millisecond, and the ordered thread soon needs its result.
enum class JobLength : std::uint8_t { kShort, kLong };

// The threads that all stages share. The thread that waits for a job counts as one of them: in a small pool
// it runs the queued jobs for which no other is free, unless they are longer than the awaited one. So a pool
// of one starts no thread at all. Jobs must not wait for other jobs.
class ThreadPool {
 public:
  struct Job;

  // When the waiting thread runs jobs. `kOnlyIfAlone` suits jobs that hold each other up, as writes to one
  // file do.
  enum class Helping : bool { kWhereItPays, kOnlyIfAlone };

  // 0 threads means one per usable core.
  explicit ThreadPool(unsigned threads, Helping helping = Helping::kWhereItPays);
  ~ThreadPool();

  unsigned threads() const { return static_cast<unsigned>(workers_.size()) + 1; }

  std::shared_ptr<Job> submit(std::function<void()> work, JobLength length = JobLength::kLong);
  bool finished(const Job& job);
  void wait(Job& job);    // rethrows what the job threw
  void cancel(Job& job);  // returns once the job has ended, or never will start

 private:
  using Queue = std::deque<std::shared_ptr<Job>>;

  void work();
  void wake(std::unique_lock<std::mutex>& lock, std::size_t most);
  Queue::iterator job_to_help_with(const Job& awaited);
  void run(std::unique_lock<std::mutex>& lock, const Queue::iterator& place);

  const Helping helping_;
  std::mutex mutex_;
  std::condition_variable work_added_, job_ended_;
  Queue queue_;
  std::size_t busy_workers_ = 0;
  std::size_t sleeping_ = 0, waking_ = 0;  // of the others
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

// Jobs that run in parallel and whose results are taken in the order of submission. The caller bounds the
// queue by taking a result whenever it is `full`. Destruction cancels what is left.
template <class Result>
class OrderedJobs {
 public:
  OrderedJobs(ThreadPool& pool, std::size_t limit) : pool_(pool), limit_(limit) {}
  explicit OrderedJobs(ThreadPool& pool) : OrderedJobs(pool, 2 * std::size_t{pool.threads()}) {}
  OrderedJobs(const OrderedJobs&) = delete;
  OrderedJobs& operator=(const OrderedJobs&) = delete;
  ~OrderedJobs() { cancel(); }

  template <class Work>
  void submit(Work work, JobLength length = JobLength::kLong) {
    Entry& entry = entries_.emplace_back();
    entry.job =
        pool_.submit([&entry, work = std::move(work)]() mutable { entry.result.emplace(work()); }, length);
  }

  Result take() {
    pool_.wait(*entries_.front().job);
    Result result = std::move(*entries_.front().result);
    entries_.pop_front();
    return result;
  }

  void cancel() {
    for (Entry& entry : entries_) pool_.cancel(*entry.job);
    entries_.clear();
  }

  bool empty() const { return entries_.empty(); }
  bool full() const { return entries_.size() >= limit_; }
  bool ready() const { return !empty() && pool_.finished(*entries_.front().job); }

 private:
  struct Entry {
    std::shared_ptr<ThreadPool::Job> job;
    std::optional<Result> result;
  };

  ThreadPool& pool_;
  std::size_t limit_;
  std::deque<Entry> entries_;
};

}  // namespace walsift
