#include "base/spill_file.h"

#include <algorithm>
#include <bit>

namespace walsift {
namespace {

constexpr std::size_t kTailSize = 256 << 10;

std::size_t size_class(std::uint32_t size) { return std::bit_width(std::max(size, 256U) - 1); }

}  // namespace

SpillFile::Extent SpillFile::write(Bytes bytes) {
  if (!file_) file_ = File::temporary();
  Extent extent{end_, static_cast<std::uint32_t>(bytes.size())};
  const std::size_t room = std::size_t{1} << size_class(extent.size);
  if (std::vector<std::uint64_t>& free = free_.at(size_class(extent.size)); !free.empty()) {
    extent.offset = free.back();
    free.pop_back();
  } else {
    if (tail_.size() + room > kTailSize) write_tail();
    if (room < kTailSize) std::memset(tail_.extend(room) + extent.size, 0, room - extent.size);
    end_ += room;
  }
  if (extent.offset >= tail_start()) {
    std::copy_n(bytes.data(), bytes.size(), tail_.data() + (extent.offset - tail_start()));
  } else {
    file_->write_at(extent.offset, bytes);
  }
  return extent;
}

void SpillFile::write_tail() {
  file_.value().write_at(tail_start(), tail_.bytes());
  tail_.clear();
}

void SpillFile::read(Extent extent, Buffer& into) const {
  into.clear();
  if (extent.offset >= tail_start()) {
    into.append(tail_.bytes().subspan(extent.offset - tail_start(), extent.size));
  } else {
    file_.value().read_exactly(extent.offset, {into.extend(extent.size), extent.size});
  }
}

void SpillFile::release(Extent extent) {
  if (extent.size != 0) free_.at(size_class(extent.size)).push_back(extent.offset);
}

}  // namespace walsift
