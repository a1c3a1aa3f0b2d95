#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>

namespace walsift {
namespace {

constexpr std::size_t kWokenByAJob = 4;
// With this many, the ordered thread is what they all wait for.
constexpr std::size_t kWorkersThatNeedNoHelp = 7;

unsigned usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? static_cast<unsigned>(CPU_COUNT(&allowed))
                                                              : 1;
}

}  // namespace

struct ThreadPool::Job {
  enum class State : std::uint8_t { kQueued, kRunning, kEnded };

  std::function<void()> work;
  JobLength length{};
  State state = State::kQueued;
  bool is_awaited = false;
  std::exception_ptr failure;
};

ThreadPool::ThreadPool(unsigned threads, Helping helping) : helping_(helping) {
  if (threads == 0) threads = usable_cores();
  for (unsigned i = 1; i < threads; ++i) workers_.emplace_back([this] { work(); });
}

void ThreadPool::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (queue_.empty()) {
      ++sleeping_;
      work_added_.wait(lock, [this] { return stopping_ || waking_ != 0; });
      if (!stopping_) --waking_;
      continue;
    }
    ++busy_workers_;
    run(lock, queue_.begin());
    --busy_workers_;
  }
}

// To wake a thread costs as much as a small job. So the ordered thread wakes one only if none is waking up,
// and whoever takes a job wakes more for those that are left. Returns with the mutex unlocked.
void ThreadPool::wake(std::unique_lock<std::mutex>& lock, std::size_t most) {
  const std::size_t wanted = std::min(queue_.size(), most);
  const std::size_t count = wanted > waking_ ? std::min(wanted - waking_, sleeping_) : 0;
  sleeping_ -= count;
  waking_ += count;
  lock.unlock();
  for (std::size_t i = 0; i < count; ++i) work_added_.notify_one();
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_added_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

std::shared_ptr<ThreadPool::Job> ThreadPool::submit(std::function<void()> work, JobLength length) {
  auto job = std::make_shared<Job>();
  job->work = std::move(work);
  job->length = length;
  std::unique_lock lock(mutex_);
  queue_.push_back(job);
  wake(lock, 1);
  return job;
}

bool ThreadPool::finished(const Job& job) {
  const std::lock_guard lock(mutex_);
  return job.state == Job::State::kEnded;
}

// The waiting thread is mostly the ordered one. While it is in a long job, the others run out of short ones.
ThreadPool::Queue::iterator ThreadPool::job_to_help_with(const Job& awaited) {
  const std::size_t enough = helping_ == Helping::kOnlyIfAlone ? 1 : kWorkersThatNeedNoHelp;
  if (queue_.size() <= workers_.size() - busy_workers_ || workers_.size() >= enough) return queue_.end();
  return std::ranges::find_if(queue_, [&](const std::shared_ptr<Job>& job) {
    return awaited.state == Job::State::kQueued ? job.get() == &awaited : job->length <= awaited.length;
  });
}

void ThreadPool::wait(Job& job) {
  std::unique_lock lock(mutex_);
  while (job.state != Job::State::kEnded) {
    if (const auto place = job_to_help_with(job); place != queue_.end()) {
      run(lock, place);
    } else {
      job.is_awaited = true;
      job_ended_.wait(lock);
    }
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

void ThreadPool::cancel(Job& job) {
  std::unique_lock lock(mutex_);
  if (job.state == Job::State::kQueued) {
    std::erase_if(queue_, [&](const auto& queued) { return queued.get() == &job; });
    job.state = Job::State::kEnded;
  }
  job.is_awaited = true;
  job_ended_.wait(lock, [&] { return job.state == Job::State::kEnded; });
}

void ThreadPool::run(std::unique_lock<std::mutex>& lock, const Queue::iterator& place) {
  const std::shared_ptr<Job> job = std::move(*place);
  queue_.erase(place);
  job->state = Job::State::kRunning;
  wake(lock, kWokenByAJob);
  try {
    job->work();
  } catch (...) {
    job->failure = std::current_exception();
  }
  job->work = nullptr;
  lock.lock();
  job->state = Job::State::kEnded;
  if (job->is_awaited) job_ended_.notify_all();
}

}  // namespace walsift
