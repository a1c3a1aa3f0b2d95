// A hash table for 32-bit keys on hot paths. It is one array, so a search costs one cache miss and no
// division.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefetch.h"

namespace walsift {

// A pointer to a value lasts until the next `insert` or `erase`.
template <class Value>
class FlatMap {
 public:
  std::size_t size() const { return size_; }

  const Value* find(std::uint32_t key) const {
    const Slot& slot = slots_[place_of(key)];
    return slot.is_used ? &slot.value : nullptr;
  }

  void prefetch(std::uint32_t key) const { prefetch_line(&slots_[home_of(key)]); }

  // The key must be new.
  void insert(std::uint32_t key, Value value) {
    if (2 * ++size_ > slots_.size()) resize(2 * slots_.size());
    slots_[place_of(key)] = {key, true, std::move(value)};
  }

  // The key must be there. Later entries of its cluster move up, so that no search stops short of them.
  void erase(std::uint32_t key) {
    std::size_t hole = place_of(key);
    for (std::size_t at = wrap(hole + 1); slots_[at].is_used; at = wrap(at + 1)) {
      if (wrap(at - home_of(slots_[at].key)) >= wrap(at - hole))
        slots_[std::exchange(hole, at)] = std::move(slots_[at]);
    }
    slots_[hole].is_used = false;
    if (8 * --size_ < slots_.size() && slots_.size() > kNeverShrunk) resize(slots_.size() / 2);
  }

  std::vector<Value> values() const {
    std::vector<Value> all;
    for (const Slot& slot : slots_) {
      if (slot.is_used) all.push_back(slot.value);
    }
    return all;
  }

 private:
  struct Slot {
    std::uint32_t key = 0;
    bool is_used = false;
    Value value{};
  };

  static constexpr std::size_t kNeverShrunk = 32;

  std::size_t wrap(std::size_t place) const { return place & mask_; }
  std::size_t home_of(std::uint32_t key) const { return key * 0x9E3779B97F4A7C15 >> std::countl_zero(mask_); }

  // Where the key is, or would go.
  std::size_t place_of(std::uint32_t key) const {
    std::size_t at = home_of(key);
    while (slots_[at].is_used && slots_[at].key != key) at = wrap(at + 1);
    return at;
  }

  [[gnu::noinline]] void resize(std::size_t capacity) {
    mask_ = capacity - 1;
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(capacity))) {
      if (slot.is_used) slots_[place_of(slot.key)] = std::move(slot);
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(2);
  std::uint64_t mask_ = 1;
  std::size_t size_ = 0;
};

}  // namespace walsift
