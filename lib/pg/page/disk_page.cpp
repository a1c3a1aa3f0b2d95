#include "pg/page/disk_page.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {

void DiskPage::throw_bad_pointer(std::uint16_t offset) {
  throw Error(fmt::format("line pointer {} of a heap page points outside the page", offset),
              "The page was damaged on the server; check the table with amcheck.");
}

}  // namespace walsift
