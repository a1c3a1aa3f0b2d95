// What a comparison has found out about a table.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pg/ids.h"

namespace walsift {

struct Differences {
  static constexpr std::size_t kMaxExamples = 10;

  std::vector<std::string> defects;  // of the table itself, as clauses
  std::uint64_t missing = 0, changed = 0, extra = 0;
  std::uint64_t forged = 0;           // versions that no commit has written, and that outrank real ones
  std::vector<std::string> examples;  // "changed: id = 7 (v)"

  std::uint64_t rows() const { return missing + changed + extra + forged; }
  bool empty() const { return defects.empty() && rows() == 0; }
};

struct TableResult {
  std::string name;        // in the source, qualified
  Lsn position;            // of the last look
  std::uint64_t rows = 0;  // of the source
  Differences found;       // before any repair
  bool has_more = false;   // the search was ended before it had found them all
  bool is_mended = false;  // and then found equal
  std::string doubt;       // why it was not compared, or not wholly, or not mended

  bool differs() const { return !found.empty() && !is_mended; }
};

}  // namespace walsift
