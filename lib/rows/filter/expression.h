// The syntax tree of a row filter.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace walsift {

// A row filter as it was written, reduced to a few forms and not yet tied to a table's columns.
struct Expression {
  enum class Kind : std::uint8_t {
    kColumn,   // `text` is its name
    kString,   // a literal whose type its use decides
    kNumber,   // `text` has the digits
    kBoolean,  // `text` is "true" or "false"
    kNull,
    kCast,      // `text` is the type's name
    kCollateC,  // COLLATE "C"
    kNot,
    kAnd,
    kOr,
    kIsNull,
    kCompare,  // `text` is the operator
    kIsDistinct,
    kIn,    // the first argument among the others; `text` is "IN" or "ANY", which resolve types differently
    kLike,  // value, pattern, escape
    kJsonStep,  // -> or ->>, as `text` says
    kJsonPath,  // #> or #>>: the value, then each step
  };

  Kind kind{};
  std::string text;
  std::vector<Expression> arguments;
};

}  // namespace walsift
