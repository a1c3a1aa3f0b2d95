// Rows that are too few to be encoded well, and wait in a temporary file while memory is short. With
// thousands of tables that costs far less than ending a file for each, again and again.
#pragma once

#include <vector>

#include "base/spill_file.h"
#include "sink/columnar/block.h"

namespace walsift {

class ParkedBlocks {
 public:
  // The blocks of one table, in order.
  using Ticket = std::vector<SpillFile::Extent>;

  void park(const Block& block, Ticket& ticket);
  // All of them as one block.
  Block take(const Ticket& ticket);

 private:
  SpillFile file_;
  Buffer scratch_, packed_;
};

}  // namespace walsift
