#include "pg/page/sequence.h"

#include <array>

#include "base/cursor.h"
#include "pg/page/disk_page.h"

namespace walsift {
namespace {

// The page ends with this number, in a special space of its own.
constexpr std::uint32_t kSequenceMagic = 0x1717;
constexpr std::size_t kSequenceSpecial = kBlockSize - 8;

SequenceState parse_sequence_row(Bytes logged) {
  ByteCursor in(Tuple(logged).values());
  const auto last_value = in.read<std::int64_t>("last_value");
  in.skip(8, "log_cnt");
  return {last_value, in.read<std::uint8_t>("is_called") != 0};
}

}  // namespace

std::optional<SequenceState> parse_sequence_page(Bytes page) {
  if (load<std::uint16_t>(&page[16]) != kSequenceSpecial ||
      load<std::uint32_t>(&page[kSequenceSpecial]) != kSequenceMagic) {
    return std::nullopt;
  }
  const DiskTuple row = DiskPage(page).tuple(1);
  return row ? std::optional(parse_sequence_row(row.logged())) : std::nullopt;
}

// The main data of a Sequence record (xl_seq_rec):  | file | the tuple, with its whole header
std::optional<SequenceState> logged_sequence(const Record& record) {
  const BlockRef* const block = record.block(0);
  if (block == nullptr || block->fork != Fork::kMain || block->number != 0) return std::nullopt;
  if (record.rmgr() == Rmgr::kSequence) {
    ByteCursor in(record.main());
    in.skip(sizeof(RelFile) + Tuple::kUnloggedPrefix, "sequence");
    return parse_sequence_row(in.rest());
  }
  if (!block->has_image()) return std::nullopt;
  std::array<std::uint8_t, kBlockSize> page{};
  restore_page(block->image, page);
  return parse_sequence_page(page);
}

}  // namespace walsift
