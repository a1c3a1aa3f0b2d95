// The kinds of step into which walsift cuts DDL, in rows, exports and lists of transactions alike.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace walsift {

enum class DdlAction : std::uint8_t {
  kCreate,
  kAlter,
  kRename,
  kDrop,
  kAttach,
  kDetach,
  kRewrite,
  kMove,      // the rows are the same, at other addresses
  kTruncate,  // among changes it is an operation of its own
};

inline std::string_view action_name(DdlAction action) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"create", "alter", "rename", "drop", "attach", "detach", "rewrite", "move", "truncate"});
  return kNames.at(static_cast<std::size_t>(action));
}

}  // namespace walsift
