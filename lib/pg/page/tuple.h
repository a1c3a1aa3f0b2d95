// Splits a heap tuple into its values.
#pragma once

#include "base/bytes.h"
#include "pg/page/varlena.h"

namespace walsift {

// How a column's values lie in a tuple: attlen (-1 for a varlena, -2 for a C string) and attalign in bytes.
struct Storage {
  std::int16_t length = 0;
  std::uint8_t alignment = 1;

  bool operator==(const Storage&) const = default;
};

// A heap tuple (HeapTupleHeaderData) from its byte 18 on, which is the part that WAL logs:
//   0           2          4      5                     hoff - 18
//   | infomask2 | infomask | hoff | null bitmap, padding | values
class Tuple {
 public:
  static constexpr std::size_t kUnloggedPrefix = 18;  // xmin, xmax, command id, ctid
  static constexpr std::size_t kHeaderSize = 5;

  explicit Tuple(Bytes bytes) : bytes_(bytes) {
    if (bytes.size() < kHeaderSize || values_offset() > bytes.size() ||
        values_offset() < kHeaderSize + (has_nulls() ? (column_count() + 7) / 8 : 0)) [[unlikely]] {
      throw_malformed();
    }
  }

  std::size_t column_count() const { return load<std::uint16_t>(bytes_.data()) & 0x07FFU; }
  bool has_nulls() const { return (bytes_[2] & 0x01) != 0; }
  bool has_toast_pointers() const { return (bytes_[2] & 0x04) != 0; }
  bool is_null(std::size_t column) const {
    return has_nulls() && (bytes_[kHeaderSize + column / 8] >> (column % 8) & 1) == 0;
  }
  Bytes header() const { return bytes_.first(values_offset()); }
  Bytes values() const { return bytes_.subspan(values_offset()); }

 private:
  std::size_t values_offset() const { return bytes_[4] - kUnloggedPrefix; }
  [[noreturn]] static void throw_malformed();

  Bytes bytes_;
};

// Steps through the non-null values of a tuple or an array. `values` must start at an aligned offset.
class ValueWalker {
 public:
  explicit ValueWalker(Bytes values) : values_(values) {}

  // A varlena comes with its header, a C string without its terminator.
  Bytes next(Storage storage) {
    if (storage.length > 0) {
      const auto size = static_cast<std::size_t>(storage.length);
      const std::uint8_t* const start = rest_from(align_up(offset_, storage.alignment), size).data();
      offset_ += size;
      return {start, size};
    }
    // Padding is zero, so any other byte starts a varlena with a 1-byte header, which is not aligned.
    const bool is_aligned = storage.length != -1 || offset_ >= values_.size() || values_[offset_] == 0;
    const Bytes rest =
        is_aligned ? rest_from(align_up(offset_, storage.alignment), 1) : values_.subspan(offset_);
    const Bytes value = storage.length == -1 ? first_varlena(rest) : first_c_string(rest);
    offset_ += value.size() + (storage.length == -1 ? 0 : 1);
    return value;
  }

  bool at_end() const { return offset_ == values_.size(); }

 private:
  static Bytes first_c_string(Bytes bytes);

  Bytes rest_from(std::size_t offset, std::size_t least) {
    if (offset + least > values_.size()) [[unlikely]] {
      throw_bad_varlena(least, offset < values_.size() ? values_.size() - offset : 0);
    }
    offset_ = offset;
    return values_.subspan(offset);
  }

  Bytes values_;
  std::size_t offset_ = 0;
};

}  // namespace walsift
