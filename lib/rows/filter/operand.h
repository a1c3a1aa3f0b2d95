// The typed values of row filters.
#pragma once

#include <compare>

#include "rows/filter/predicate.h"

namespace walsift {

// What is known about how text compares.
enum class Collation : std::uint8_t {
  kDefault,  // the database's
  kBytes,    // C: equality and order
  kLocale,   // equality only
  kUnsure,   // made by a user, so perhaps not deterministic
};

// A compiled expression and its type. Conditions are operands of type boolean.
struct Operand {
  std::shared_ptr<const Type> type;  // null for NULL and for a string whose type is still open
  Evaluator evaluate;
  bool constant = false;
  std::optional<std::string> literal;  // the text of such a string
  Collation collation = Collation::kDefault;
  bool explicit_collation = false;
};

inline Value stored_value(Bytes bytes) { return {Value::State::kStored, bytes}; }
Value boolean_value(bool truth);

Operand constant_operand(std::shared_ptr<const Type> type, std::optional<std::string> datum);
// A constant operand's datum, or nothing for NULL.
std::optional<std::string> constant_datum(const Operand& operand);

// Applies `function` to stored values, and passes on NULL and unknown ones.
Operand derive(Operand from, std::shared_ptr<const Type> type,
               std::function<Value(Bytes, RowContext&)> function);

bool is_text(const Type& type);
std::int64_t integer_of(Bytes datum);  // of 1, 2, 4 or 8 bytes
double float_of(Bytes datum);

// Types by name, and the conversions between them that cannot fail.
class Casts {
 public:
  explicit Casts(const Table& table) : table_(table) {}

  std::shared_ptr<const Type> type(std::string_view name) const;
  Operand cast(Operand operand, const std::shared_ptr<const Type>& target) const;
  Operand cast(Operand operand, std::string_view name) const { return cast(std::move(operand), type(name)); }

 private:
  const Table& table_;
};

}  // namespace walsift
