#include "base/spill_file.h"

#include <algorithm>
#include <bit>

namespace walsift {
namespace {

std::size_t size_class(std::uint32_t size) { return std::bit_width(std::max(size, 256U) - 1); }

}  // namespace

SpillFile::Extent SpillFile::write(Bytes bytes) {
  if (!file_) file_ = File::temporary();
  Extent extent{end_, static_cast<std::uint32_t>(bytes.size())};
  std::vector<std::uint64_t>& free = free_.at(size_class(extent.size));
  if (free.empty()) {
    end_ += std::uint64_t{1} << size_class(extent.size);
  } else {
    extent.offset = free.back();
    free.pop_back();
  }
  file_->write_at(extent.offset, bytes);
  return extent;
}

void SpillFile::read(Extent extent, Buffer& into) const {
  into.clear();
  file_.value().read_exactly(extent.offset, {into.extend(extent.size), extent.size});
}

void SpillFile::release(Extent extent) {
  if (extent.size != 0) free_.at(size_class(extent.size)).push_back(extent.offset);
}

}  // namespace walsift
