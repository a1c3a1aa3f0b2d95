// Which large values an export keeps.
#pragma once

#include <vector>

#include "redo/values/large_values.h"
#include "rows/change.h"

namespace walsift {

// Tells the decoder of an export which large values it is there for. Called on the decoder's thread.
class ValueChoice : public Sealer {
 public:
  enum class Use : std::uint8_t { kNone, kFilter, kOutput };

  struct TableUse {
    std::vector<Use> columns;
    bool lists_columns = false;  // so a column that is added later may not be chosen
    bool filters_rows = false;
  };

  virtual TableUse use_of(const Table& table) = 0;
  // Whether the change's new row is sure to pass the row filter.
  virtual bool passes(const ChangeBatch& batch, const Change& change) = 0;
};

}  // namespace walsift
