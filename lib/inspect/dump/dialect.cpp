#include "inspect/dump/dialect.h"

#include <array>

namespace walsift {
namespace {

// clang-format off
constexpr auto kDialects = std::to_array<Dialect>({
    // major, folder, compression, title, rmgrs, skip note
    {12, "PG_12_201909212", false, false, false, true},
    {13, "PG_13_202007201", false, false, false, true},
    {14, "PG_14_202107181", false, false, false, true},
    {15, "PG_15_202209061", true,  true,  true,  true},
    {16, "PG_16_202307071", true,  true,  true,  true},
    {17, "PG_17_202406281", true,  true,  true,  false},
    {18, "PG_18_202506291", true,  true,  true,  false},
});
// clang-format on

}  // namespace

const Dialect& dialect_of(const Major& major) {
  return kDialects.at(static_cast<std::size_t>(major.number - kDialects.front().major));
}

}  // namespace walsift
