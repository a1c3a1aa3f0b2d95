// Hints for the processor's cache. The address need not be valid.
#pragma once

namespace walsift {

// GCC drops the calls of a function that does nothing but `__builtin_prefetch`. The empty `asm` keeps them.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace walsift
