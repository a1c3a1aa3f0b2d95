#include "inspect/dump/record_text.h"

#include <fmt/core.h>

#include "inspect/common/relation_names.h"
#include "inspect/common/volume.h"

namespace walsift {
namespace {

constexpr std::size_t kRoomForLine = 256;  // more than a header or a block reference can need

char* write_text(char* to, std::string_view text) {
  std::memcpy(to, text.data(), text.size());
  return to + text.size();
}

// Right-aligned in six characters. A longer number takes more room.
char* write_size(char* to, std::uint32_t size) {
  return size > 999'999 ? write_integer(to, size) : write_word(to, EightDigits(size).with_spaces() >> 16, 6);
}

// Right-aligned in ten characters.
char* write_xid(char* to, Xid xid) {
  const EightDigits low(raw(xid) % kEightDigits);
  if (raw(xid) < kEightDigits) return write_word(write_text(to, "  "), low.with_spaces(), 8);
  return write_word(write_word(to, EightDigits(raw(xid) / kEightDigits).with_spaces() >> 48, 2), low.text, 8);
}

char* write_hex8(char* to, std::uint32_t value) { return write_word(to, hex_word(value, 'A'), 8); }

}  // namespace

std::string_view compression_name(Compression method) {
  switch (method) {
    case Compression::kPglz: return "pglz";
    case Compression::kLz4: return "lz4";
    case Compression::kZstd: return "zstd";
    case Compression::kNone: break;
  }
  return "none";
}

RecordTextPrinter::RecordTextPrinter(const RecordTypes& types, const Major& major, bool block_details,
                                     const RelationNames* names)
    : types_(types), dialect_(dialect_of(major)), block_details_(block_details), values_(dialect_, names) {}

[[gnu::flatten]] void RecordTextPrinter::print(const Record& record, Buffer& out) {
  const RecordType& type = types_.of(record.rmgr(), record.info());
  type.decode(record, fields_);
  values_.move_to(record.lsn());
  print_header(record, out);
  type.wording().print(fields_, values_, out);
  for (const BlockRef& block : record.blocks()) print_block(block, out);
  out.append('\n');
}

void RecordTextPrinter::print_header(const Record& record, Buffer& out) {
  const RawRecord raw_record = record.raw();
  const auto rmgr = static_cast<std::size_t>(record.rmgr());
  const std::size_t type = rmgr << 4 | record.info() >> 4;
  char* to = openings_.write(out.prepare_text(kRoomForLine), rmgr, rmgr, [&] {
    return fmt::format("rmgr: {:11} len (rec/tot): ", rmgr_name(record.rmgr()));
  });
  to = write_size(to, raw_record.size() - image_size(record));
  to = write_size(write_text(to, "/"), raw_record.size());
  to = write_xid(write_text(to, ", tx: "), record.xid());
  to = write_padded_lsn(write_text(to, ", lsn: "), record.lsn());
  to = write_padded_lsn(write_text(to, ", prev "), raw_record.previous());
  out.advance_to(type_names_.write(to, type, type, [&] {
    return fmt::format(", desc: {} ", record_type_name(record.major(), record.rmgr(), record.info()));
  }));
}

char* RecordTextPrinter::write_padded_lsn(char* to, Lsn lsn) {
  const std::uint64_t high = lsn.value >> 32;
  to = lsn_starts_.write(to, high, 0, [&] { return fmt::format("{:X}/", high); });
  return write_hex8(to, static_cast<std::uint32_t>(lsn.value));
}

void RecordTextPrinter::print_block(const BlockRef& block, Buffer& out) {
  char* to = write_text(out.prepare_text(kRoomForLine), block_details_ ? "\n\t" : ", ");
  to = block_files_.write(to, {block.file, block.id}, raw(block.file.number) * 4 + block.id,
                          [&] { return fmt::format("blkref #{}: rel {}", block.id, file_text(block.file)); });
  if (values_.knows_names()) {
    out.advance_to(to);
    values_.print_name(block.file, out);
    to = out.prepare_text(kRoomForLine);
  }
  if (block_details_ || block.fork != Fork::kMain)
    to = write_text(write_text(to, " fork "), fork_name(block.fork));
  out.advance_to(write_integer(write_text(to, " blk "), block.number));
  if (!block.has_image()) return;
  out.append(block_details_ ? " (FPW" : " FPW");
  if (!block.image.apply) out.append(" for WAL verification");
  if (block_details_) print_image_details(block.image, out);
}

void RecordTextPrinter::print_image_details(const PageImage& image, Buffer& out) const {
  out.append("); hole: offset: ");
  append_integer(out, image.hole_offset);
  out.append(", length: ");
  append_integer(out, image.hole_length);
  if (image.compression == Compression::kNone) return;
  out.append(", compression saved: ");
  append_integer(out, static_cast<std::uint32_t>(kBlockSize - image.hole_length - image.stored.size()));
  if (!dialect_.names_compression) return;
  out.append(", method: ");
  out.append(compression_name(image.compression));
}

}  // namespace walsift
