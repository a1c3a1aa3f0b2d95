#pragma once

#include "batch/block.h"
#include "types/type.h"

namespace walsift {

// Turns the values of one source column into cells.
class CellWriter {
 public:
  CellWriter(const Type& source, const ColumnType& type);

  // Appends a value that is known. False if the column could not hold it, and got the nearest thing instead.
  // If this throws UnprintableValue, nothing was appended.
  bool append(const Value& value, ColumnData& to) const {
    if (value.state != Value::State::kStored || value.bytes.size() != copied_size_) {
      return convert(value, to);
    }
    if (type_.nullable) to.nulls.append('\0');
    if (copied_size_ == 8) {
      to.values.append_raw(load<std::uint64_t>(value.bytes.data()));
    } else {
      to.values.append_raw(load<std::uint32_t>(value.bytes.data()));
    }
    return true;
  }

  // NULL, or where there is none, zero or empty.
  void append_filler(ColumnData& to) const;

  // What `_exact` says of a value that did not fit.
  void append_exact_text(const Value& value, Buffer& out) const;

 private:
  bool convert(const Value& value, ColumnData& to) const;
  bool append_array(Bytes datum, ColumnData& to) const;
  bool append_scalar(Bytes datum, ColumnData& to) const;
  bool append_decimal(Bytes datum, ColumnData& to) const;
  void append_text(Bytes datum, Buffer& to) const;
  void append_null(ColumnData& to) const;

  const Type* source_;
  const Type* scalar_;  // `source_`, or its element type
  ColumnType type_;
  std::size_t width_;
  std::size_t copied_size_;  // of a datum that is the cell already; no size at all for other types
};

}  // namespace walsift
