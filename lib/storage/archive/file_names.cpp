#include "storage/archive/file_names.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace walsift {
namespace {

// The last ones cannot be read here, but their files must not pass for strays.
constexpr std::array<std::string_view, 18> kPackingSuffixes = {
    ".gz", ".gzip",   ".zst", ".zstd", ".lz4", ".bz2", ".xz",  ".lzma", ".lzo",
    ".br", ".snappy", ".sz",  ".zip",  ".gpg", ".pgp", ".age", ".enc",  ".aes"};

std::uint32_t eight_digits(std::string_view text) {
  std::uint32_t value = 0;
  std::from_chars(text.data(), text.data() + 8, value, 16);
  return value;
}

bool consume_word(std::string_view& text, std::string_view word) {
  if (text.size() < word.size() || strncasecmp(text.data(), word.data(), word.size()) != 0) return false;
  if (text.size() > word.size() && text[word.size()] != '.' && text[word.size()] != '-') return false;
  text.remove_prefix(word.size());
  return true;
}

bool consume_digits(std::string_view& text, char lead, std::size_t count) {
  if (text.size() <= count || text[0] != lead || !is_hexadecimal(text.substr(1, count))) return false;
  text.remove_prefix(1 + count);
  return true;
}

void consume_packing(std::string_view& text) {
  while (!text.empty() && std::ranges::any_of(kPackingSuffixes, [&](std::string_view word) {
    return consume_word(text, word);
  })) {
  }
}

}  // namespace

bool is_hexadecimal(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return std::isxdigit(c) != 0; });
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<SegmentName> SegmentName::parse(std::string_view text) {
  if (text.size() != 24 || !is_hexadecimal(text)) return std::nullopt;
  return SegmentName{eight_digits(text), eight_digits(text.substr(8)), eight_digits(text.substr(16))};
}

std::string SegmentName::text() const { return fmt::format("{:08X}{:08X}{:08X}", timeline, high, index); }

std::string history_file_name(Timeline timeline) { return fmt::format("{:08X}.history", timeline); }

std::optional<WalFileName> parse_wal_file_name(std::string_view name) {
  WalFileName file{};
  if (const auto segment = SegmentName::parse(name.substr(0, 24))) {
    name.remove_prefix(24);
    file = {FileKind::kSegment, *segment};
    if (consume_digits(name, '.', 8)) {
      if (!consume_word(name, ".backup")) return std::nullopt;
      file.kind = FileKind::kBackupHistory;
    } else if (consume_word(name, ".partial")) {
      file.kind = FileKind::kPartialSegment;
    }
    consume_digits(name, '-', 40);  // pgBackRest's SHA-1
  } else if (name.size() > 8 && is_hexadecimal(name.substr(0, 8))) {
    file = {FileKind::kHistory, {.timeline = eight_digits(name)}};
    name.remove_prefix(8);
    if (!consume_word(name, ".history")) return std::nullopt;
  }
  consume_packing(name);
  if (file.kind == FileKind::kSegment && consume_word(name, ".partial"))
    file.kind = FileKind::kPartialSegment;
  if (!name.empty() || file.segment.timeline == 0) return std::nullopt;
  return file;
}

}  // namespace walsift
