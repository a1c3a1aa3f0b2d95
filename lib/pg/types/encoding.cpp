#include "pg/types/encoding.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>

#include "base/digits.h"

namespace walsift {
namespace {

using Scheme = Encoding::Scheme;

struct EncodingFacts {
  std::string_view name;
  const char* iconv_name = nullptr;
  Scheme scheme = Scheme::kSingleByte;
};

// In the order of PostgreSQL's pg_enc.
constexpr auto kEncodings = std::to_array<EncodingFacts>({
    {"SQL_ASCII", nullptr, Scheme::kUndeclared},
    {"EUC_JP", "EUC-JP-MS", Scheme::kEuc},
    {"EUC_CN", "EUC-CN", Scheme::kEuc},
    {"EUC_KR", "EUC-KR", Scheme::kEuc},
    {"EUC_TW", "EUC-TW", Scheme::kEucTaiwan},
    {"EUC_JIS_2004", "EUC-JISX0213", Scheme::kEuc},
    {"UTF8", nullptr, Scheme::kUtf8},
    {"MULE_INTERNAL"},  // PostgreSQL cannot convert it to UTF-8 either
    {"LATIN1", "ISO-8859-1"},
    {"LATIN2", "ISO-8859-2"},
    {"LATIN3", "ISO-8859-3"},
    {"LATIN4", "ISO-8859-4"},
    {"LATIN5", "ISO-8859-9"},
    {"LATIN6", "ISO-8859-10"},
    {"LATIN7", "ISO-8859-13"},
    {"LATIN8", "ISO-8859-14"},
    {"LATIN9", "ISO-8859-15"},
    {"LATIN10", "ISO-8859-16"},
    {"WIN1256", "CP1256"},
    {"WIN1258", "CP1258"},
    {"WIN866", "CP866"},
    {"WIN874", "CP874"},
    {"KOI8R", "KOI8-R"},
    {"WIN1251", "CP1251"},
    {"WIN1252", "CP1252"},
    {"ISO_8859_5", "ISO-8859-5"},
    {"ISO_8859_6", "ISO-8859-6"},
    {"ISO_8859_7", "ISO-8859-7"},
    {"ISO_8859_8", "ISO-8859-8"},
    {"WIN1250", "CP1250"},
    {"WIN1253", "CP1253"},
    {"WIN1254", "CP1254"},
    {"WIN1255", "CP1255"},
    {"WIN1257", "CP1257"},
    {"KOI8U", "KOI8-U"},
});

const EncodingFacts& facts_of(int id) {
  if (id < 0 || static_cast<std::size_t>(id) >= kEncodings.size()) {
    throw Error(fmt::format("the database has the unknown encoding {}", id));
  }
  return kEncodings.at(static_cast<std::size_t>(id));
}

// Asks iconv about one character at a time, so that it cannot compose a letter with the accent after it.
class CharacterTable {
 public:
  explicit CharacterTable(const char* encoding) : iconv_(::iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<std::intptr_t>(iconv_) == -1) throw_system_error("convert from", encoding);
  }
  CharacterTable(const CharacterTable&) = delete;
  CharacterTable& operator=(const CharacterTable&) = delete;
  ~CharacterTable() { ::iconv_close(iconv_); }

  // All that are `prefix` and `count` more bytes from `lowest` on.
  void add(const std::string& prefix, int count, int lowest = 0xA1) {
    if (count == 0) add_character(prefix);
    for (int byte = lowest; count > 0 && byte <= 0xFF; ++byte)
      add(prefix + static_cast<char>(byte), count - 1);
  }

  std::unordered_map<std::string, std::string> take() { return std::move(characters_); }

 private:
  void add_character(std::string bytes) {
    std::array<char, 16> utf8{};
    char* in = bytes.data();
    char* out = utf8.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = utf8.size();
    const bool defined = ::iconv(iconv_, &in, &in_left, &out, &out_left) == 0;
    ::iconv(iconv_, nullptr, nullptr, &out, &out_left);
    if (defined) characters_.emplace(std::move(bytes), std::string(utf8.data(), out));
  }

  iconv_t iconv_;
  std::unordered_map<std::string, std::string> characters_;
};

std::unordered_map<std::string, std::string> list_characters(const EncodingFacts& facts) {
  if (facts.iconv_name == nullptr) return {};
  CharacterTable table(facts.iconv_name);
  if (facts.scheme == Scheme::kSingleByte) {
    table.add("", 1, 0x80);
  } else if (facts.scheme == Scheme::kEuc) {
    table.add("", 2);
    table.add("\x8E", 1);
    table.add("\x8F", 2);
  } else {
    table.add("", 2);
    for (char plane = '\xA1'; plane <= '\xA7'; ++plane) table.add({'\x8E', plane}, 2);
  }
  auto characters = table.take();
  if (facts.name == "EUC_JIS_2004") {  // iconv gives the wide forms of these two
    characters["\xA1\xB1"] = "\u203E";
    characters["\xA1\xEF"] = "\u00A5";
  }
  return characters;
}

}  // namespace

Encoding::Encoding(int id)
    : name_(facts_of(id).name), scheme_(facts_of(id).scheme), characters_(list_characters(facts_of(id))) {}

std::size_t Encoding::character_size(std::string_view text) const {
  if (to_bytes(text)[0] < 0x80) return 1;
  switch (scheme_) {
    case Scheme::kUtf8: return utf8_character_size(text);
    case Scheme::kEuc: return text.front() == '\x8F' ? 3 : 2;
    case Scheme::kEucTaiwan: return text.front() == '\x8E' ? 4 : 2;
    default: return 1;
  }
}

std::size_t Encoding::convert(std::string_view text, Buffer& out) const {
  std::size_t done = 0;
  while (done < text.size()) {
    if (to_bytes(text)[done] < 0x80) {
      out.append(text[done++]);
      continue;
    }
    const std::string_view rest = text.substr(done);
    const std::string character(rest.substr(0, is_utf8() ? utf8_character_size(rest) : character_size(rest)));
    const auto found = characters_.find(character);
    if (is_utf8() ? character.empty() : found == characters_.end()) break;
    out.append(is_utf8() ? character : found->second);
    done += character.size();
  }
  return done;
}

std::optional<std::string> Encoding::from_utf8(std::string_view text) const {
  if (is_utf8()) return std::string(text);
  std::string stored;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, utf8_character_size(text));
    const auto means_it = [&](const auto& entry) { return entry.second == character; };
    if (character.size() == 1) {
      stored += character;
    } else if (std::ranges::count_if(characters_, means_it) == 1) {
      stored += std::ranges::find_if(characters_, means_it)->first;
    } else {
      return std::nullopt;
    }
    text.remove_prefix(character.size());
  }
  return stored;
}

std::shared_ptr<const Encoding> find_encoding(int id) { return std::make_shared<const Encoding>(id); }

std::string to_utf8(const Encoding& encoding, std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  Buffer out;
  for (text.remove_prefix(encoding.convert(text, out)); !text.empty();) {
    out.append("\\x");
    append_hex(out, to_bytes(text).first(1));
    text.remove_prefix(1 + encoding.convert(text.substr(1), out));
  }
  return std::string(out.text());
}

std::string_view convert_to_utf8(const Type& type, std::string_view text, Buffer& scratch) {
  if (!type.encoding || type.encoding->is_utf8()) {
    if (is_valid_utf8(text)) return text;
    throw UnprintableValue("its bytes are not UTF-8, and the database does not say what they are",
                           "The text format shows them in hex.");
  }
  scratch.clear();
  if (type.encoding->convert(text, scratch) == text.size()) return scratch.text();
  throw UnprintableValue(
      fmt::format("it has a character of {} with no equivalent in UTF-8", type.encoding->name()),
      "The text format shows its bytes in hex.");
}

std::optional<std::string> to_stored_text(const Type& type, std::string_view text) {
  return type.encoding ? type.encoding->from_utf8(text) : std::string(text);
}

}  // namespace walsift
