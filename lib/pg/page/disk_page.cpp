#include "pg/page/disk_page.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {

bool DiskPage::is_well_formed() const {
  constexpr std::size_t kSizeAndVersion = kBlockSize | 4;
  const std::size_t upper = field(14);
  if (field(12) > upper || upper > kBlockSize || field(18) != kSizeAndVersion) return false;
  for (std::size_t at = kHeaderSize; at + 4 <= field(12); at += 4) {
    const auto pointer = load<std::uint32_t>(bytes_.data() + at);
    const std::size_t state = pointer >> 15 & 3, position = pointer & 0x7FFF, size = pointer >> 17;
    if (state != 1) {
      if (state != 3 && size != 0) return false;
      continue;
    }
    if (position < upper || position % 8 != 0 || size < DiskTuple::kMinSize || position + size > kBlockSize)
      return false;
    const std::size_t header = bytes_[position + DiskTuple::kMinSize - 1];
    if (header < DiskTuple::kMinSize || header % 8 != 0 || header > size) return false;
  }
  return true;
}

void DiskPage::throw_bad_pointer(std::uint16_t offset) {
  throw Error(fmt::format("line pointer {} of a heap page points outside the page", offset),
              "The page was damaged on the server; check the table with amcheck.");
}

}  // namespace walsift
