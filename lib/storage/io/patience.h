// Waiting and retrying while a source is away.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"

namespace walsift {

// Reading could not go on, for a reason that says nothing about the WAL. It is never taken for damage.
class Interruption : public Error {
 public:
  using Error::Error;
};

// The user asked for the end while the archive kept the run waiting.
class WaitStopped : public Interruption {
 public:
  explicit WaitStopped(bool following, std::string cause = "stopped while waiting for the archive",
                       std::string remedy = {})
      : Interruption(std::move(cause), std::move(remedy)), following_(following) {}

  // Such a run has no other end, so it has not failed.
  bool following() const { return following_; }

 private:
  bool following_;
};

// What a run does while its archive fails or lags.
struct Patience {
  using Clock = std::chrono::steady_clock;

  bool follow = false;  // never give up
  const std::atomic<bool>* stop = nullptr;
  std::function<void(const std::string&)> warn;  // may be called on any thread
  // With `follow` and `stop`, a restore command that takes longer is ended and run again, with twice the
  // time.
  Clock::duration call_limit = std::chrono::minutes(5);

  bool stop_requested() const { return stop != nullptr && *stop; }
  // Throws WaitStopped as soon as that is requested.
  void pause(Clock::duration length) const;
};

// Pauses that double.
class Backoff {
 public:
  using Clock = Patience::Clock;

  Backoff(Clock::duration first, Clock::duration longest) : first_(first), longest_(longest), next_(first) {}

  Clock::duration next();
  // For a caller that has other work meanwhile.
  void postpone() { due_ = Clock::now() + next(); }
  bool is_due() const { return Clock::now() >= due_; }
  void reset() {
    next_ = first_;
    postpone();
  }

 private:
  Clock::duration first_, longest_, next_;
  Clock::time_point due_;
};

// Tells the user of a trouble at once, again each minute that it lasts, and when it is over.
class Alarm {
 public:
  explicit Alarm(const Patience& patience) : warn_(patience.warn) {}

  void raise(const std::string& text);
  void clear(const std::string& text);
  bool is_raised() const;

 private:
  std::function<void(const std::string&)> warn_;
  mutable std::mutex mutex_;
  std::optional<Patience::Clock::time_point> told_;
};

}  // namespace walsift
