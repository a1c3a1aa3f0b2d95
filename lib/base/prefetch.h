// Hints for the processor's cache. The address need not be valid.
#pragma once

#include <cstddef>

namespace walsift {

inline constexpr std::size_t kCacheLineSize = 64;

// GCC drops the calls of a function that does nothing but `__builtin_prefetch`. The empty `asm` keeps them.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// For memory that another core has read, and that is filled from front to back. A store must first take its
// line from that core, and holds up all later stores meanwhile.
inline void prefetch_to_write(const void* start, std::size_t size) {
  for (std::size_t at = 0; at < size; at += kCacheLineSize) {
    const char* const address = static_cast<const char*>(start) + at;
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" : : "r"(address));  // unless given -march, the builtin asks only to read
#else
    __builtin_prefetch(address, 1);
    asm volatile("");
#endif
  }
}

}  // namespace walsift
