// The types of ClickHouse that a design may choose for a column.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sink/columnar/layout.h"

namespace walsift {

// Files carry `carrier`, in values that the type holds, so that ClickHouse narrows them without loss.
struct ChosenType {
  enum class Limit : std::uint8_t {
    kNone,
    kRange,   // from `least` to `most`, in multiples of `step`
    kLength,  // of just `most` bytes
    kLabels,
    kIPv4,
    kIPv6,
    kJson,
  };

  ColumnType carrier;
  std::string stored_as;  // as `Field::stored_as`
  bool low_cardinality = false;
  Limit limit = Limit::kNone;
  std::int64_t least = 0, most = 0, step = 1;
  std::vector<std::string> labels;

  // The text of the value that stands for none, if the carrier is text.
  std::string blank() const;
};

// Throws UsageError.
ChosenType parse_chosen_type(std::string_view text);

}  // namespace walsift
