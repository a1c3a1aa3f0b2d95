// The latest look-ups of a hot path, in front of a slower table.
#pragma once

#include <array>
#include <cstdint>

namespace walsift {

// Keys share slots, so the caller checks whose value it has got. Neighbouring keys, such as the oids or the
// files of tables that were made together, get slots of their own.
template <class Value, unsigned Bits = 6>
class RecentSlots {
 public:
  Value& of(std::uint32_t key) { return slots_[key * 0x9E3779B1U >> (32 - Bits)]; }
  void clear() { slots_ = {}; }

 private:
  std::array<Value, std::size_t{1} << Bits> slots_{};
};

}  // namespace walsift
