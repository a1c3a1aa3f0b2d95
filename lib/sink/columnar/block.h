// Rows as columns in memory.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "sink/columnar/layout.h"

namespace walsift {

// Whom cells are made for.
enum class Audience : std::uint8_t {
  kClickHouse,  // a copy: few dates, no NULL arrays, and only a row's identity in its deletion marker
  kParquet,     // a history: all dates, NULL arrays, and whole old rows
};

// The values of one column, in the streams and byte order of ClickHouse's Native format. A string is a LEB128
// length and the bytes; a UUID has each of its halves reversed; a NULL has a filler in `values`.
struct ColumnData {
  Buffer ends;   // of arrays and maps: for each row, the count of elements so far, in 8 bytes
  Buffer keys;   // of maps
  Buffer nulls;  // if nullable: for each value, 1 if it is NULL and else 0
  Buffer values;
  Buffer null_rows;  // of the source's arrays, for Parquet: for each row, 1 if it is NULL and else 0
  std::uint64_t elements = 0;

  void end_row() { ends.append_raw(elements); }
};

// Rows of one layout, column by column.
struct Block {
  std::size_t rows = 0;
  std::vector<ColumnData> columns;

  // Makes room for these to be appended.
  void reserve_for(std::span<const Block> others);
  void append(Block&& other);
  void append(const Block& other);
  std::size_t size() const;
  std::size_t memory() const;
};

inline void append_varint(Buffer& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.append(static_cast<char>(value | 0x80));
  out.append(static_cast<char>(value));
}

// Most cells are short, and a call of memcpy costs more than their bytes.
inline void copy_bytes(Bytes bytes, std::uint8_t* to) {
  const auto copy_ends = [&](auto size) {
    std::memcpy(to, bytes.data(), size);
    std::memcpy(to + bytes.size() - size, bytes.data() + bytes.size() - size, size);
  };
  if (bytes.size() < 4 || bytes.size() > 64) {
    std::memcpy(to, bytes.data(), bytes.size());
  } else if (bytes.size() >= 32) {
    copy_ends(std::integral_constant<std::size_t, 32>());
  } else if (bytes.size() >= 16) {
    copy_ends(std::integral_constant<std::size_t, 16>());
  } else if (bytes.size() >= 8) {
    copy_ends(std::integral_constant<std::size_t, 8>());
  } else {
    copy_ends(std::integral_constant<std::size_t, 4>());
  }
}

inline void append_string(Buffer& out, std::string_view text) {
  if (text.size() >= 0x80 || text.empty()) {
    append_varint(out, text.size());
    return out.append(text);
  }
  std::uint8_t* const to = out.extend(1 + text.size());
  *to = static_cast<std::uint8_t>(text.size());
  copy_bytes(to_bytes(text), to + 1);
}

// For a string whose length is not known until it is written: what comes between the two calls is its text.
inline std::size_t begin_string(Buffer& out) {
  out.extend(1);
  return out.size();
}
void end_string(Buffer& out, std::size_t start);

// Steps through `values` or `keys`. We wrote them ourselves, so nothing is checked.
class CellWalker {
 public:
  CellWalker(const Buffer& stream, std::size_t width) : at_(stream.data()), width_(width) {}

  Bytes next() {
    std::size_t size = width_;
    for (unsigned shift = 0; width_ == 0; shift += 7) {
      size |= std::size_t{*at_ & 0x7FU} << shift;
      if (*at_++ < 0x80) break;
    }
    at_ += size;
    return {at_ - size, size};
  }

 private:
  const std::uint8_t* at_;
  std::size_t width_;
};

}  // namespace walsift
