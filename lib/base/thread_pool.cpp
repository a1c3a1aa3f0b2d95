#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>

namespace walsift {
namespace {

unsigned usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? static_cast<unsigned>(CPU_COUNT(&allowed))
                                                              : 1;
}

}  // namespace

struct ThreadPool::Job {
  enum class State : std::uint8_t { kQueued, kRunning, kEnded };

  std::function<void()> work;
  State state = State::kQueued;
  bool is_awaited = false;
  std::exception_ptr failure;
};

ThreadPool::ThreadPool(unsigned threads) {
  if (threads == 0) threads = usable_cores();
  for (unsigned i = 1; i < threads; ++i) {
    workers_.emplace_back([this] {
      std::unique_lock lock(mutex_);
      while (true) {
        work_added_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
        if (stopping_) return;
        ++busy_workers_;
        run_oldest(lock);
        --busy_workers_;
      }
    });
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_added_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

std::shared_ptr<ThreadPool::Job> ThreadPool::submit(std::function<void()> work) {
  auto job = std::make_shared<Job>();
  job->work = std::move(work);
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(job);
  }
  work_added_.notify_one();
  return job;
}

bool ThreadPool::finished(const Job& job) {
  const std::lock_guard lock(mutex_);
  return job.state == Job::State::kEnded;
}

void ThreadPool::wait(Job& job) {
  std::unique_lock lock(mutex_);
  while (job.state != Job::State::kEnded) {
    // The waiting thread is mostly the ordered one, and should not be in a long job when its own ends.
    if (queue_.size() <= workers_.size() - busy_workers_) {
      job.is_awaited = true;
      job_ended_.wait(lock);
    } else if (job.state == Job::State::kQueued) {
      const auto place = std::ranges::find(queue_, &job, &std::shared_ptr<Job>::get);
      const std::shared_ptr<Job> own = *place;
      queue_.erase(place);
      run(lock, own);
    } else {
      run_oldest(lock);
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

void ThreadPool::run_oldest(std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Job> job = std::move(queue_.front());
  queue_.pop_front();
  run(lock, job);
}

void ThreadPool::run(std::unique_lock<std::mutex>& lock, const std::shared_ptr<Job>& job) {
  job->state = Job::State::kRunning;
  lock.unlock();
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
