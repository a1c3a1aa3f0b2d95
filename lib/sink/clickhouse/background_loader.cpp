#include "sink/clickhouse/background_loader.h"

#include <utility>

namespace walsift {
namespace {

// How long the ledger, and so the pruning, may wait for more to come.
constexpr auto kIdleInterval = std::chrono::seconds(2);

}  // namespace

BackgroundLoader::BackgroundLoader(LoadOptions options, Prelude prelude)
    : options_(with_callbacks(std::move(options))),
      prelude_(std::move(prelude)),
      loader_(options_),
      thread_([this] { run(); }) {}

BackgroundLoader::~BackgroundLoader() {
  abandoned_ = true;
  end(false);
  thread_.join();
}

LoadOptions BackgroundLoader::with_callbacks(LoadOptions options) {
  options.connection.stop = [this, stop = options.connection.stop] { return abandoned_ || (stop && stop()); };
  options.connection.on_retry = [this](const Error& error) {
    const std::lock_guard lock(mutex_);
    ++status_.retries;
    status_.trouble = error.cause();
    if (!patient_) abandoned_ = true;
  };
  options.on_progress = [this](const LoadStatus& status) {
    const std::lock_guard lock(mutex_);
    if (status.waiting <= status_.load.waiting) status_.trouble.clear();
    status_.load = status;
    status_.has_position = true;
  };
  options.on_warning = [this](const std::string& text) {
    const std::lock_guard lock(mutex_);
    warnings_.push_back(text);
  };
  return options;
}

void BackgroundLoader::run() {
  std::exception_ptr error;
  bool stopped = false;
  try {
    if (!prelude_) loader_.prepare();
    if (await_work()) load_until_the_end();
  } catch (const Stopped&) {
    stopped = true;
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  error_ = error;
  status_.stopped = stopped;
  ended_ = true;
  changed_.notify_all();
}

// False if it is ended first.
bool BackgroundLoader::await_work() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return woken_ || ending_; });
  return woken_;
}

void BackgroundLoader::load_until_the_end() {
  if (prelude_) {
    prelude_(options_);
    loader_.prepare();
  }
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    woken_ = false;
    last = ending_;
    lock.unlock();
    const bool had_news = loader_.load(last);
    lock.lock();
    if (had_news) changed_.wait_for(lock, loader_.pause(), [this] { return ending_; });
    rest(lock);
  }
}

void BackgroundLoader::rest(std::unique_lock<std::mutex>& lock) {
  const auto end = std::chrono::steady_clock::now() + kIdleInterval;
  while (changed_.wait_until(lock, end, [this] { return alerted_ || woken_ || ending_; })) {
    if (woken_ || ending_) return;
    alerted_ = false;
    lock.unlock();
    loader_.check_ahead();
    lock.lock();
  }
}

void BackgroundLoader::alert() {
  const std::lock_guard lock(mutex_);
  alerted_ = true;
  changed_.notify_all();
}

void BackgroundLoader::wake() {
  const std::lock_guard lock(mutex_);
  alerted_ = false;
  woken_ = true;
  changed_.notify_all();
}

void BackgroundLoader::end(bool patient) {
  const std::lock_guard lock(mutex_);
  ending_ = true;
  patient_ = patient;
  changed_.notify_all();
}

bool BackgroundLoader::wait(std::chrono::milliseconds at_most) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, at_most, [this] { return ended_; });
}

void BackgroundLoader::check() const {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
}

std::vector<std::string> BackgroundLoader::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

BackgroundLoader::Status BackgroundLoader::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace walsift
