#include "sink/columnar/block.h"

namespace walsift {

void Block::reserve_for(std::span<const Block> others) {
  if (others.empty()) return;
  columns.resize(others.front().columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const auto stream : {&ColumnData::ends, &ColumnData::keys, &ColumnData::nulls, &ColumnData::values,
                              &ColumnData::null_rows}) {
      std::size_t size = 0;
      for (const Block& other : others) size += (other.columns[i].*stream).size();
      (columns[i].*stream).prepare(size);
    }
  }
}

void Block::append(Block&& other) {
  if (rows == 0) {
    *this = std::move(other);
  } else {
    append(other);
  }
}

void Block::append(const Block& other) {
  columns.resize(other.columns.size());
  rows += other.rows;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    ColumnData& to = columns[i];
    const ColumnData& from = other.columns[i];
    for (std::size_t at = 0; at < from.ends.size(); at += sizeof(std::uint64_t)) {
      to.ends.append_raw(to.elements + load<std::uint64_t>(from.ends.data() + at));
    }
    to.elements += from.elements;
    to.keys.append(from.keys.bytes());
    to.nulls.append(from.nulls.bytes());
    to.values.append(from.values.bytes());
    to.null_rows.append(from.null_rows.bytes());
  }
}

std::size_t Block::size() const {
  std::size_t total = 0;
  for (const ColumnData& data : columns) {
    total +=
        data.ends.size() + data.keys.size() + data.nulls.size() + data.values.size() + data.null_rows.size();
  }
  return total;
}

std::size_t Block::memory() const {
  std::size_t total = columns.size() * sizeof(ColumnData);
  for (const ColumnData& data : columns) {
    total += data.ends.capacity() + data.keys.capacity() + data.nulls.capacity() + data.values.capacity() +
             data.null_rows.capacity();
  }
  return total;
}

void end_string(Buffer& out, std::size_t start) {
  std::size_t size = out.size() - start;
  if (size >= 0x80) {
    const auto extra = static_cast<std::size_t>(std::bit_width(size) - 1) / 7;
    out.extend(extra);
    std::memmove(out.data() + start + extra, out.data() + start, size);
  }
  std::uint8_t* to = out.data() + start - 1;
  for (; size >= 0x80; size >>= 7) *to++ = static_cast<std::uint8_t>(size | 0x80);
  *to = static_cast<std::uint8_t>(size);
}

}  // namespace walsift
