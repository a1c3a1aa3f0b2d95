#include "pg/version/dialect.h"

#include <fmt/core.h>

#include <array>

namespace walsift {
namespace {

// clang-format off
constexpr auto kDialects = std::to_array<Dialect>({
    // major, folder, compression, title, rmgrs, skip note, LSNs
    {12, "PG_12_201909212", false, false, false, true,  false},
    {13, "PG_13_202007201", false, false, false, true,  false},
    {14, "PG_14_202107181", false, false, false, true,  false},
    {15, "PG_15_202209061", true,  true,  true,  true,  false},
    {16, "PG_16_202307071", true,  true,  true,  true,  false},
    {17, "PG_17_202406281", true,  true,  true,  false, false},
    {18, "PG_18_202506291", true,  true,  true,  false, false},
    {19, "PG_19_202610061", true,  true,  true,  false, true},
});
// clang-format on

}  // namespace

std::string Dialect::lsn_text(Lsn lsn) const {
  return pads_lsns ? fmt::format("{:X}/{:08X}", lsn.value >> 32, lsn.value & UINT32_MAX) : lsn.text();
}

const Dialect& dialect_of(const Major& major) {
  return kDialects.at(static_cast<std::size_t>(major.number - kDialects.front().major));
}

}  // namespace walsift
