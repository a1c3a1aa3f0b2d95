// The encoding of Parquet's metadata.
#pragma once

#include <utility>

#include "sink/columnar/block.h"

namespace walsift::parquet {

inline std::uint64_t zigzag(std::int64_t value) {
  return static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
}

// Writes Thrift's compact protocol. The fields of a struct must come in rising order of `id`.
class Thrift {
 public:
  enum class Kind : std::uint8_t {
    kTrue = 1,
    kFalse = 2,
    kByte = 3,
    kI32 = 5,
    kI64 = 6,
    kBinary = 8,
    kList = 9,
    kStruct = 12
  };

  explicit Thrift(Buffer& out) : out_(out) {}

  void boolean(int id, bool value) { field(id, value ? Kind::kTrue : Kind::kFalse); }
  void byte(int id, int value) {
    field(id, Kind::kByte);
    out_.append(static_cast<char>(value));
  }
  template <class T>
  void i32(int id, T value) {
    field(id, Kind::kI32);
    integer_element(value);
  }
  template <class T>
  void i64(int id, T value) {
    field(id, Kind::kI64);
    integer_element(value);
  }
  void binary(int id, std::string_view value) {
    field(id, Kind::kBinary);
    binary_element(value);
  }
  template <class Fields>
  void structure(int id, const Fields& fields) {
    field(id, Kind::kStruct);
    struct_element(fields);
  }
  void empty_structure(int id) {
    structure(id, [] {});
  }
  // `size` elements follow.
  void list(int id, Kind element, std::size_t size) {
    field(id, Kind::kList);
    out_.append(static_cast<char>((size < 15 ? size : 15) << 4 | static_cast<std::size_t>(element)));
    if (size >= 15) append_varint(out_, size);
  }

  template <class T>
  void integer_element(T value) {
    append_varint(out_, zigzag(static_cast<std::int64_t>(value)));
  }
  void binary_element(std::string_view value) { append_string(out_, value); }
  template <class Fields>
  void struct_element(const Fields& fields) {
    const int outer = std::exchange(last_id_, 0);
    fields();
    out_.append('\0');
    last_id_ = outer;
  }

 private:
  // Parquet's ids are never more than 15 apart, so the short form always serves.
  void field(int id, Kind kind) {
    out_.append(static_cast<char>((id - std::exchange(last_id_, id)) << 4 | static_cast<int>(kind)));
  }

  Buffer& out_;
  int last_id_ = 0;
};

}  // namespace walsift::parquet
