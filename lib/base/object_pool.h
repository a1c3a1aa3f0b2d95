// Objects that are kept for their memory or their caches, so that threads need not make them again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace walsift {

// Threads may share one. Copies are the same pool, so a deleter can hold one and outlive the pool's owner.
template <class T>
class ObjectPool {
 public:
  explicit ObjectPool(std::size_t max_spares = SIZE_MAX) : shared_(std::make_shared<Shared>(max_spares)) {}

  // Null if there is none. It is the last that came back from this thread's use, which may still be in its
  // core's cache, or else the last of all.
  std::unique_ptr<T> take() const {
    const std::lock_guard lock(shared_->mutex);
    std::vector<Spare>& spares = shared_->spares;
    if (spares.empty()) return nullptr;
    const auto oldest = spares.rbegin() + std::min(std::ssize(spares), kSparesSearched);
    const auto own = std::ranges::find(spares.rbegin(), oldest, std::this_thread::get_id(), &Spare::user);
    const auto chosen = std::prev(own == oldest ? spares.end() : own.base());
    std::unique_ptr<T> spare = std::move(chosen->object);
    spares.erase(chosen);
    return spare;
  }

  void give(std::unique_ptr<T> spare, std::thread::id user = std::this_thread::get_id()) const {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->spares.size() < shared_->max_spares) shared_->spares.push_back({std::move(spare), user});
  }

  // The object comes back when its last user lets go, if `tidy(object)` then says that it is worth keeping.
  template <class Tidy>
  std::shared_ptr<T> lend(std::unique_ptr<T> object, Tidy tidy) const {
    return {object.release(), [lender = *this, tidy, user = std::this_thread::get_id()](T* used) mutable {
              // A weak pointer keeps this deleter alive, and a spare may hold one, so let go of the pool.
              const ObjectPool pool = std::move(lender);
              std::unique_ptr<T> spare(used);
              if (tidy(*spare)) pool.give(std::move(spare), user);
            }};
  }

 private:
  static constexpr std::ptrdiff_t kSparesSearched = 16;

  struct Spare {
    std::unique_ptr<T> object;
    std::thread::id user;
  };
  struct Shared {
    explicit Shared(std::size_t most) : max_spares(most) {}

    const std::size_t max_spares;
    std::mutex mutex;
    std::vector<Spare> spares;
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace walsift
