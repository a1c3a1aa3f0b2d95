#include "pg/version/record_layout.h"

#include <array>

namespace walsift {
namespace {

// clang-format off
constexpr auto kLayouts = std::to_array<RecordLayout>({
    // major, stat size, wal_level, inplace, drop list, WAL_LOG, logical, offsets, pruning, repack
    {12,  0, false, false, false, false, false, false, false, false},
    {13,  0, false, false, true,  false, false, false, false, false},
    {14,  0, false, false, true,  false, false, false, false, false},
    {15, 12, false, false, true,  true,  false, false, false, false},
    {16, 12, false, false, true,  true,  false, false, false, false},
    {17, 12, true,  false, true,  true,  false, false, false, false},
    {18, 16, true,  true,  true,  true,  false, false, false, false},
    {19, 16, true,  true,  true,  true,  true,  true,  true,  true},
});
// clang-format on

}  // namespace

const RecordLayout& record_layout(const Major& major) {
  return kLayouts.at(static_cast<std::size_t>(major.number - kLayouts.front().major));
}

}  // namespace walsift
