#include "sink/export/parked_blocks.h"

#include <lz4.h>

#include <array>

#include "base/cursor.h"
#include "pg/page/compression.h"

// A block is its size, and then this in LZ4, as more than half of it is the same from row to row:
//   | rows | columns | for each column: | elements | for each stream: | size | bytes

namespace walsift {
namespace {

constexpr int kAcceleration = 8;
constexpr std::array kColumnStreams = {&ColumnData::ends, &ColumnData::keys, &ColumnData::nulls,
                                       &ColumnData::values, &ColumnData::null_rows};

}  // namespace

void ParkedBlocks::park(const Block& block, Ticket& ticket) {
  const auto put = [this](std::size_t number) { scratch_.append_raw(static_cast<std::uint32_t>(number)); };
  scratch_.clear();
  put(block.rows);
  put(block.columns.size());
  for (const ColumnData& column : block.columns) {
    put(column.elements);
    for (const auto stream : kColumnStreams) {
      put((column.*stream).size());
      scratch_.append((column.*stream).bytes());
    }
  }
  const int size = static_cast<int>(scratch_.size()), room = LZ4_compressBound(size);
  packed_.clear();
  packed_.append_raw(scratch_.size());
  char* const to = packed_.prepare_text(static_cast<std::size_t>(room));
  packed_.advance_to(to + LZ4_compress_fast(scratch_.text().data(), to, size, room, kAcceleration));
  ticket.push_back(file_.write(packed_.bytes()));
}

Block ParkedBlocks::take(const Ticket& ticket) {
  Block all, piece;
  for (const SpillFile::Extent extent : ticket) {
    file_.read(extent, packed_);
    file_.release(extent);
    const auto size = load<std::size_t>(packed_.data());
    scratch_.clear();
    decompress(Compression::kLz4, packed_.bytes().subspan(sizeof size), {scratch_.extend(size), size});
    ByteCursor in(scratch_.bytes());
    const auto number = [&in] { return in.read<std::uint32_t>("parked block"); };
    piece.rows = number();
    piece.columns.resize(number());
    for (ColumnData& column : piece.columns) {
      column.elements = number();
      for (const auto stream : kColumnStreams) {
        (column.*stream).clear();
        (column.*stream).append(in.take(number(), "parked block"));
      }
    }
    all.append(piece);
  }
  return all;
}

}  // namespace walsift
