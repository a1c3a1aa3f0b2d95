#include "pg/version/file_layout.h"

#include <array>

namespace walsift {
namespace {

// clang-format off
constexpr auto kFileLayouts = std::to_array<FileLayout>({
    // major, pg_control, slot, provider, offset size
    {12, {136, 172, 216, 228, 252, 288}, SlotLoss::kAbsent,      false, 4},
    {13, {136, 172, 216, 228, 252, 288}, SlotLoss::kOldRestart,  false, 4},
    {14, {136, 172, 216, 228, 252, 288}, SlotLoss::kOldRestart,  false, 4},
    {15, {136, 172, 216, 228, 252, 288}, SlotLoss::kOldRestart,  true,  4},
    {16, {136, 172, 216, 228, 252, 288}, SlotLoss::kCauseNumber, true,  4},
    {17, {136, 172, 216, 228, 252, 288}, SlotLoss::kCauseNumber, true,  4},
    {18, {136, 172, 216, 228, 252, 292}, SlotLoss::kCauseBit,    true,  4},
    {19, {144, 180, 224, 240, 268, 308}, SlotLoss::kCauseBit,    true,  8},
});
// clang-format on

}  // namespace

const FileLayout& file_layout(const Major& major) {
  return kFileLayouts.at(static_cast<std::size_t>(major.number - kFileLayouts.front().major));
}

}  // namespace walsift
