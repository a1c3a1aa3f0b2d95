#include "sink/export/parked_blocks.h"

#include <array>

#include "base/cursor.h"

//   | rows | columns | for each column: | elements | for each stream: | size | bytes

namespace walsift {
namespace {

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
  ticket.push_back(file_.write(scratch_.bytes()));
}

Block ParkedBlocks::take(const Ticket& ticket) {
  Block all;
  for (const SpillFile::Extent extent : ticket) {
    file_.read(extent, scratch_);
    file_.release(extent);
    ByteCursor in(scratch_.bytes());
    const auto number = [&in] { return in.read<std::uint32_t>("parked block"); };
    Block piece{.rows = number()};
    piece.columns.resize(number());
    for (ColumnData& column : piece.columns) {
      column.elements = number();
      for (const auto stream : kColumnStreams) {
        (column.*stream).append(in.take(number(), "parked block"));
      }
    }
    all.append(std::move(piece));
  }
  return all;
}

}  // namespace walsift
