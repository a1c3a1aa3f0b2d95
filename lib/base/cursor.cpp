#include "base/cursor.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {

void ByteCursor::throw_short(const char* field, std::size_t needed, std::size_t found) {
  throw Error(fmt::format("{} needs {} bytes, found {}", field, needed, found),
              "Check that a standard 64-bit build of PostgreSQL wrote this data, and that it is undamaged.");
}

}  // namespace walsift
