// Values as cells of a type that the user has chosen, or as keyed hashes.
#pragma once

#include "pg/types/numeric.h"
#include "pg/types/type.h"
#include "sink/columnar/block.h"
#include "sink/columnar/chosen_type.h"

namespace walsift {

class HashKey;

// Whether values of `source` can be meant by `chosen` at all.
bool suits(const Type& source, const ChosenType& chosen);

// Writes single values, or the elements of arrays, for a CellWriter. Each call appends one cell, and says
// whether that is exact.
class Recoder {
 public:
  // `source` is the type of one value, and must outlive this.
  Recoder(const Type& source, const Field& field);

  bool append(Bytes datum, ColumnData& to) const;
  // `text` is what PostgreSQL prints.
  bool append_text(std::string_view text, ColumnData& to) const;
  // A row of an array column, from one of pgvector's values.
  bool append_vector(Bytes datum, ColumnData& to) const;
  // NULL, or else the value that stands for none. Never exact.
  bool append_blank(ColumnData& to) const;

 private:
  template <class T>
  bool put(const T& cell, ColumnData& to) const;
  bool put_string(std::string_view text, ColumnData& to) const;
  bool put_text(std::string_view text, ColumnData& to) const;
  bool put_address(const std::string& text, ColumnData& to) const;
  bool put_integer(std::int64_t value, ColumnData& to) const;
  bool put_numeric(const Numeric& value, ColumnData& to) const;
  bool put_float(double value, ColumnData& to) const;
  bool put_number(std::string_view text, ColumnData& to) const;
  bool put_time(TypeKind kind, Bytes datum, ColumnData& to) const;
  bool put_parsed(std::string_view text, ColumnData& to) const;

  const Type* source_;
  ColumnType type_;
  ChosenType chosen_;
  const HashKey* key_ = nullptr;
  std::int64_t least_ = 0, most_ = 0;  // of integers, and of days or microseconds since 1970
};

}  // namespace walsift
