#include "rows/change.h"

#include <array>

namespace walsift {

std::string_view op_name(Op op) {
  static constexpr std::array<std::string_view, 7> kNames = {"insert", "update", "delete", "truncate",
                                                             "reload", "ddl",    "gap"};
  return kNames.at(static_cast<std::size_t>(op));
}

}  // namespace walsift
