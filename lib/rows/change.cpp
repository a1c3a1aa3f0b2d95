#include "rows/change.h"

#include <array>

namespace walsift {

std::string_view op_name(Op op) {
  static constexpr std::array<std::string_view, 7> kNames = {"insert", "update", "delete", "truncate",
                                                             "reload", "ddl",    "gap"};
  return kNames.at(static_cast<std::size_t>(op));
}

std::string_view action_name(DdlAction action) {
  static constexpr std::array<std::string_view, 8> kNames = {"create", "alter",  "rename",  "drop",
                                                             "attach", "detach", "rewrite", "move"};
  return kNames.at(static_cast<std::size_t>(action));
}

}  // namespace walsift
