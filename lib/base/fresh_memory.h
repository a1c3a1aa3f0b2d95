// Memory that is about to be filled.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <span>

namespace walsift {

// Has the kernel supply all its pages in one call, rather than at a fault for each. Huge pages would spare
// that too, but must often be compacted first, and in a virtual machine be fetched back from the host.
inline void prefault(std::span<std::uint8_t> memory) {
  constexpr std::size_t kPage = 4096;
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(kPage, kPage, start, size) != nullptr)
    ::madvise(start, size - size % kPage, MADV_POPULATE_WRITE);
}

}  // namespace walsift
