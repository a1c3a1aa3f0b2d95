#include "sink/columnar/cell_writer.h"

#include <algorithm>
#include <cstdint>

#include "base/cursor.h"
#include "base/utf8.h"
#include "pg/time.h"
#include "pg/types/array.h"
#include "pg/types/numeric.h"
#include "pg/types/postgis.h"
#include "sink/columnar/mapping.h"
#include "sink/columnar/recoder.h"

namespace walsift {
namespace {

// Days or microseconds since 1970.
template <class T>
struct Period {
  T first, last;
};

constexpr Period<std::int64_t> in_micros(Period<std::int32_t> days) {
  return {days.first * kMicrosPerDay, (days.last + 1) * kMicrosPerDay - 1};
}

constexpr Period<std::int32_t> kYears1900To2299{-25'567, 120'529};  // what every release of ClickHouse shows
constexpr Period<std::int32_t> kYears1To9999{-719'162, 2'932'896};  // what every reader of Parquet does
// All but the infinities. DuckDB takes the greatest number for one.
constexpr Period<std::int32_t> kAllDays{INT32_MIN + kUnixDaysAtEpoch + 1, INT32_MAX - 1};
constexpr Period<std::int64_t> kAllMicros{INT64_MIN + kUnixMicrosAtEpoch + 1, INT64_MAX - 1};

// These write a datum as a cell, and say whether that is exact.

template <class T>
bool write_number(Bytes datum, Buffer& to) {
  to.append_raw(read_at<T>(datum, 0, "a number"));
  return true;
}

bool write_bool(Bytes datum, Buffer& to) {
  to.append_raw(read_at<std::uint8_t>(datum, 0, "a bool") != 0);
  return true;
}

// A value is exact within `Exact`, and outside it becomes the nearest of `Nearest`. It is compared and
// clamped before it is shifted, as infinity would overflow.
template <class T, T Epoch, Period<T> Exact, Period<T> Nearest>
bool write_since_1970(Bytes datum, Buffer& to) {
  const T stored = read_at<T>(datum, 0, "a date");
  const bool exact = stored >= Exact.first - Epoch && stored <= Exact.last - Epoch;
  to.append_raw<T>((exact ? stored : std::clamp<T>(stored, Nearest.first - Epoch, Nearest.last - Epoch)) +
                   Epoch);
  return exact;
}

template <Period<std::int32_t> Exact, Period<std::int32_t> Nearest>
constexpr auto kWriteDate = write_since_1970<std::int32_t, kUnixDaysAtEpoch, Exact, Nearest>;
template <Period<std::int64_t> Exact>
constexpr auto kWriteTime =
    write_since_1970<std::int64_t, kUnixMicrosAtEpoch, Exact, in_micros(kYears1To9999)>;

bool write_uuid_cell(Bytes datum, Buffer& to) {
  const auto low = read_at<std::uint64_t>(datum, 8, "a uuid");
  std::uint8_t* const cell = to.extend(16);
  store(cell, __builtin_bswap64(load<std::uint64_t>(datum.data())));
  store(cell + 8, __builtin_bswap64(low));
  return true;
}

bool write_bytes(Bytes datum, Buffer& to) {
  append_string(to, as_text(datum));
  return true;
}

}  // namespace

CellWriter::CellWriter(const Type& source, const ColumnType& type, Audience audience)
    : source_(&source),
      scalar_(type.shape == Shape::kArray && source.element ? source.element.get() : &source),
      type_(type),
      audience_(audience),
      width_(type.width()),
      append_scalar_(choose_append()),
      append_stored_(type.shape == Shape::kArray ? append_array : append_scalar_) {}

CellWriter::CellWriter(const Type& source, const Field& field, Audience audience)
    : CellWriter(source, field.type, audience) {
  if (!field.chosen && field.hash.empty()) return;
  recoder_ = std::make_shared<const Recoder>(*scalar_, field);
  append_scalar_ = append_recoded;
  if (type_.shape == Shape::kSingle) {
    append_stored_ = append_recoded;
  } else if (source.kind == TypeKind::kVector) {
    append_stored_ = append_vector;
  }
}

CellWriter::Append CellWriter::choose_append() const {
  switch (type_.scalar) {
    case Scalar::kBool: return append_with<write_bool>;
    case Scalar::kInt16: return append_with<write_number<std::uint16_t>>;
    case Scalar::kInt32:
    case Scalar::kUInt32:
    case Scalar::kFloat32: return append_with<write_number<std::uint32_t>>;
    case Scalar::kInt64:
    case Scalar::kUInt64:
    case Scalar::kFloat64: return append_with<write_number<std::uint64_t>>;
    case Scalar::kDecimal: return append_decimal;
    case Scalar::kDate:
      if (audience_ == Audience::kParquet) return append_with<kWriteDate<kAllDays, kYears1To9999>>;
      return append_with<kWriteDate<kYears1900To2299, kYears1900To2299>>;
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz:
      if (audience_ == Audience::kParquet) return append_with<kWriteTime<kAllMicros>>;
      return append_with<kWriteTime<in_micros(kYears1900To2299)>>;
    case Scalar::kUuid: return append_with<write_uuid_cell>;
    case Scalar::kBinary:
      return type_.spatial == ColumnType::Spatial::kNo ? append_with<write_bytes> : append_wkb;
    case Scalar::kText: break;
  }
  return scalar_->kind == TypeKind::kText ? append_text : append_printed;
}

void CellWriter::append_null(ColumnData& to) const {
  if (recoder_) [[unlikely]] {
    recoder_->append_blank(to);
    return;
  }
  if (type_.nullable) to.nulls.append('\1');
  const std::size_t size = std::max<std::size_t>(width_, 1);
  std::memset(to.values.extend(size), 0, size);
}

void CellWriter::append_filler(ColumnData& to) const {
  if (type_.shape != Shape::kArray) return append_null(to);
  to.end_row();
  if (audience_ == Audience::kParquet) to.null_rows.append('\1');
}

void CellWriter::append_blank(std::int64_t unix_micros, ColumnData& to) const {
  append_filler(to);
  if (type_.shape != Shape::kSingle) return;
  std::uint8_t* const cell = to.values.data() + to.values.size() - width_;
  if (type_.scalar == Scalar::kDate) store(cell, static_cast<std::int32_t>(unix_micros / kMicrosPerDay));
  if (is_timestamp(type_.scalar)) store(cell, unix_micros);
}

// ClickHouse stores the times that only its newer releases show.
bool CellWriter::stays_distinct(const Value& value) const {
  if (!is_timestamp(type_.scalar) || recoder_) return false;
  CellWriter wider = *this;
  wider.append_scalar_ = append_with<kWriteTime<in_micros(kYears1To9999)>>;
  if (type_.shape == Shape::kSingle) wider.append_stored_ = wider.append_scalar_;
  ColumnData unused;
  return wider.append(value, unused);
}

void CellWriter::append_exact_text(const Value& value, Buffer& out) const {
  if (value.state == Value::State::kNull) {
    out.append("NULL");
  } else {
    append_value_text(*source_, value, out, style_of(type_));
  }
}

bool CellWriter::append_other(const Value& value, ColumnData& to) const {
  const bool single = type_.shape == Shape::kSingle;
  if (value.state == Value::State::kPrinted && single && recoder_)
    return recoder_->append_text(as_text(value.bytes), to);
  if (value.state == Value::State::kPrinted && single && type_.scalar == Scalar::kText) {
    return append_with<write_bytes>(*this, value.bytes, to);
  }
  append_filler(to);
  return value.state == Value::State::kNull && (single ? type_.nullable : audience_ == Audience::kParquet);
}

template <bool (*Write)(Bytes, Buffer&)>
[[gnu::flatten]] bool CellWriter::append_with(const CellWriter& self, Bytes datum, ColumnData& to) {
  if (self.type_.nullable) to.nulls.append('\0');
  return Write(datum, to.values);
}

bool CellWriter::append_decimal(const CellWriter& self, Bytes datum, ColumnData& to) {
  const ScaledNumeric number = scale_numeric(datum, self.type_.precision, self.type_.scale);
  const bool exact = number.fit == ScaledNumeric::Fit::kExact;
  if (self.type_.nullable) to.nulls.append(exact ? '\0' : '\1');
  std::uint8_t* const cell = to.values.prepare(sizeof(number.value));
  if (self.width_ <= sizeof(number.value[0])) {
    store(cell, number.value[0]);
  } else {
    store(cell, number.value);
  }
  to.values.advance(self.width_);
  return exact;
}

[[gnu::flatten]] bool CellWriter::append_text(const CellWriter& self, Bytes datum, ColumnData& to) {
  return is_ascii(as_text(datum)) ? append_with<write_bytes>(self, datum, to)
                                  : append_printed(self, datum, to);
}

bool CellWriter::append_printed(const CellWriter& self, Bytes datum, ColumnData& to) {
  const std::size_t size = to.values.size();
  const std::size_t start = begin_string(to.values);
  try {
    append_datum_text(*self.scalar_, datum, to.values, style_of(self.type_));
  } catch (const UnprintableValue&) {
    to.values.truncate(size);
    throw;
  }
  end_string(to.values, start);
  if (self.type_.nullable) to.nulls.append('\0');
  return true;
}

bool CellWriter::append_recoded(const CellWriter& self, Bytes datum, ColumnData& to) {
  return self.recoder_->append(datum, to);
}

bool CellWriter::append_vector(const CellWriter& self, Bytes datum, ColumnData& to) {
  const bool exact = self.recoder_->append_vector(datum, to);
  if (self.audience_ == Audience::kParquet) to.null_rows.append('\0');
  return exact;
}

// GeoParquet has one SRID for a column, and a curve would make its readers refuse the whole file.
bool CellWriter::append_wkb(const CellWriter& self, Bytes datum, ColumnData& to) {
  const std::size_t size = to.values.size();
  const std::size_t start = begin_string(to.values);
  WkbFacts facts;
  try {
    facts = append_iso_wkb(datum, to.values);
  } catch (const UnprintableValue&) {
    to.values.truncate(size);
    throw;
  }
  if (!facts.is_simple_feature) {
    to.values.truncate(size);
    self.append_null(to);
    return false;
  }
  end_string(to.values, start);
  to.nulls.append('\0');
  return facts.srid == self.type_.srid;
}

bool CellWriter::append_array(const CellWriter& self, Bytes datum, ColumnData& to) {
  ArrayReader array(*self.source_, datum);
  const auto dimensions = array.dimensions();
  bool exact = dimensions.empty() || (dimensions.size() == 1 && dimensions[0].lower_bound == 1);
  const std::size_t count = dimensions.size() == 1 ? array.size() : 0;
  const std::size_t nulls = to.nulls.size(), values = to.values.size();
  try {
    for (std::size_t i = 0; i < count; ++i) {
      if (const Value element = array.next(); element.state == Value::State::kNull) {
        self.append_null(to);
        exact &= self.type_.nullable;
      } else {
        exact &= self.append_scalar_(self, element.bytes, to);
      }
    }
  } catch (const UnprintableValue&) {
    to.nulls.truncate(nulls);
    to.values.truncate(values);
    throw;
  }
  to.elements += count;
  to.end_row();
  if (self.audience_ == Audience::kParquet) to.null_rows.append('\0');
  return exact;
}

}  // namespace walsift
