#include "dump/text_printer.h"

#include "dump/volume.h"

namespace walsift {
namespace {

constexpr std::size_t kRoomForLine = 256;  // more than a header or a block reference can need

char* write_text(char* to, std::string_view text) {
  std::memcpy(to, text.data(), text.size());
  return to + text.size();
}

// Right-aligned. A number that is too long for the width takes more room.
template <std::size_t Width>
char* write_padded(char* to, std::uint32_t value) {
  static_assert(Width == 6 || Width == 10);
  if (Width == 6 && value > 999'999) return write_integer(to, value);
  std::memset(to, ' ', Width);
  char* digit = to + Width;
  for (; value >= 100; value /= 100) std::memcpy(digit -= 2, &kDigitPairs[std::size_t{2} * (value % 100)], 2);
  digit[-1] = kDigitPairs[std::size_t{2} * value + 1];
  if (value >= 10) digit[-2] = kDigitPairs[std::size_t{2} * value];
  return to + Width;
}

// Eight digits at once: spreads the nibbles over the bytes of a word, and turns each into its character.
char* write_hex8(char* to, std::uint32_t value) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t nibbles = value;
  nibbles = (nibbles | nibbles << 16) & 0x0000FFFF0000FFFF;
  nibbles = (nibbles | nibbles << 8) & 0x00FF00FF00FF00FF;
  nibbles = (nibbles | nibbles << 4) & 0x0F * kOnes;
  const std::uint64_t letters = (nibbles + 6 * kOnes) >> 4 & kOnes;
  const std::uint64_t text = __builtin_bswap64(nibbles + '0' * kOnes + letters * ('A' - '9' - 1));
  std::memcpy(to, &text, sizeof text);
  return to + sizeof text;
}

char* write_padded_lsn(char* to, Lsn lsn) {
  to = write_upper_hex(to, lsn.value >> 32);
  *to++ = '/';
  return write_hex8(to, static_cast<std::uint32_t>(lsn.value));
}

void print_header(const Record& record, Buffer& out) {
  constexpr std::size_t kNameWidth = 11;
  const RawRecord raw_record = record.raw();
  const std::string_view rmgr = rmgr_name(record.rmgr());
  char* to = write_text(out.prepare_text(kRoomForLine), "rmgr: ");
  std::memset(to, ' ', kNameWidth);
  to = std::max(write_text(to, rmgr), to + kNameWidth);
  to = write_padded<6>(write_text(to, " len (rec/tot): "), raw_record.size() - image_size(record));
  to = write_padded<6>(write_text(to, "/"), raw_record.size());
  to = write_padded<10>(write_text(to, ", tx: "), raw(record.xid()));
  to = write_padded_lsn(write_text(to, ", lsn: "), record.lsn());
  to = write_padded_lsn(write_text(to, ", prev "), raw_record.previous());
  to = write_text(write_text(to, ", desc: "), record_type_name(record.major(), record.rmgr(), record.info()));
  out.advance_to(write_text(to, " "));
}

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

TextPrinter::TextPrinter(const RecordTypes& types, const Major& major, bool block_details,
                         const RelationNames* names)
    : types_(types), dialect_(dialect_of(major)), block_details_(block_details), values_(dialect_, names) {}

void TextPrinter::print(const Record& record, Buffer& out) {
  const RecordType& type = types_.of(record.rmgr(), record.info());
  type.decode(record, fields_);
  values_.move_to(record.lsn());
  print_header(record, out);
  type.wording().print(fields_, values_, out);
  for (const BlockRef& block : record.blocks()) print_block(block, out);
  out.append('\n');
}

char* TextPrinter::write_block_file(char* to, RelFile file) {
  if (file.database != folder_.database || file.tablespace != folder_.tablespace) {
    folder_ = {file.tablespace, file.database, Oid{}};
    const char* const after_zero = write_file(folder_text_.data(), folder_);
    folder_size_ = static_cast<std::size_t>(after_zero - 1 - folder_text_.data());
  }
  std::memcpy(to, folder_text_.data(), folder_text_.size());
  return write_integer(to + folder_size_, raw(file.number));
}

void TextPrinter::print_block(const BlockRef& block, Buffer& out) {
  char* to = write_text(out.prepare_text(kRoomForLine), block_details_ ? "\n\t" : ", ");
  to = write_integer(write_text(to, "blkref #"), block.id);
  to = write_block_file(write_text(to, ": rel "), block.file);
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

void TextPrinter::print_image_details(const PageImage& image, Buffer& out) const {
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
