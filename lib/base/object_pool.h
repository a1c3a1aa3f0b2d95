// Objects that are kept for their memory or their caches, so that threads need not make them again.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace walsift {

// Threads may share one. Copies are the same pool, so a deleter can hold one and outlive the pool's owner.
template <class T>
class ObjectPool {
 public:
  explicit ObjectPool(std::size_t max_spares = SIZE_MAX) : shared_(std::make_shared<Shared>(max_spares)) {}

  // The object that was given last, or null.
  std::unique_ptr<T> take() const {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->spares.empty()) return nullptr;
    std::unique_ptr<T> spare = std::move(shared_->spares.back());
    shared_->spares.pop_back();
    return spare;
  }

  void give(std::unique_ptr<T> spare) const {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->spares.size() < shared_->max_spares) shared_->spares.push_back(std::move(spare));
  }

  // The object comes back when its last user lets go, if `tidy(object)` then says that it is worth keeping.
  template <class Tidy>
  std::shared_ptr<T> lend(std::unique_ptr<T> object, Tidy tidy) const {
    return {object.release(), [lender = *this, tidy](T* used) mutable {
              // A weak pointer keeps this deleter alive, and a spare may hold one, so let go of the pool.
              const ObjectPool pool = std::move(lender);
              std::unique_ptr<T> spare(used);
              if (tidy(*spare)) pool.give(std::move(spare));
            }};
  }

 private:
  struct Shared {
    explicit Shared(std::size_t most) : max_spares(most) {}

    const std::size_t max_spares;
    std::mutex mutex;
    std::vector<std::unique_ptr<T>> spares;
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace walsift
