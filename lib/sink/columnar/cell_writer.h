// Stored values as cells.
#pragma once

#include "pg/types/type.h"
#include "sink/columnar/block.h"

namespace walsift {

class Recoder;

// Turns the values of one source column into cells.
class CellWriter {
 public:
  CellWriter(const Type& source, const ColumnType& type, Audience audience);
  // It also heeds the type or the hash that a design gives the field.
  CellWriter(const Type& source, const Field& field, Audience audience);

  // Appends a value that is known. False if readers may get another: the nearest that the column holds, or
  // that they can show. If this throws UnprintableValue, nothing was appended.
  bool append(const Value& value, ColumnData& to) const {
    return value.state == Value::State::kStored ? append_stored_(*this, value.bytes, to)
                                                : append_other(value, to);
  }

  // NULL, or where there is none, zero or empty.
  void append_filler(ColumnData& to) const;

  // For a deletion marker. As a filler, but a date or time is that of the deletion: were it 1970, a TTL on
  // the column would remove the marker before the row that it hides.
  void append_blank(std::int64_t unix_micros, ColumnData& to) const;

  // Whether a value for which `append` gives false still has a cell that no other value has.
  bool stays_distinct(const Value& value) const;

  // What `_exact` says of a value that did not fit.
  void append_exact_text(const Value& value, Buffer& out) const;

 private:
  // Chosen once for a column, so that a value costs one short call.
  using Append = bool (*)(const CellWriter&, Bytes datum, ColumnData& to);

  Append choose_append() const;
  template <bool (*Write)(Bytes, Buffer&)>
  static bool append_with(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_decimal(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_text(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_printed(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_wkb(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_array(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_recoded(const CellWriter& self, Bytes datum, ColumnData& to);
  static bool append_vector(const CellWriter& self, Bytes datum, ColumnData& to);

  bool append_other(const Value& value, ColumnData& to) const;
  void append_null(ColumnData& to) const;

  const Type* source_;
  const Type* scalar_;  // `source_`, or its element type
  ColumnType type_;
  Audience audience_;
  std::size_t width_;
  Append append_scalar_, append_stored_;
  std::shared_ptr<const Recoder> recoder_;
};

}  // namespace walsift
