// JSON libraries turn numbers into doubles, and jsonb keeps every digit, so this reads the text itself.

#include <algorithm>
#include <charconv>
#include <map>

#include "base/ascii.h"
#include "pg/types/encoding.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"

namespace walsift {
namespace {

using namespace jsonb_layout;
using Kind = Jsonb::Kind;

constexpr int kMaxDepth = 1000;

struct Stored {
  Kind kind;
  std::string bytes;
};

std::string word_bytes(std::size_t word) {
  std::string bytes(4, '\0');
  store(reinterpret_cast<std::uint8_t*>(bytes.data()), static_cast<std::uint32_t>(word));
  return bytes;
}

Stored store_container(std::size_t header, const std::vector<Stored>& children) {
  std::string entries = word_bytes(header);
  std::string data;
  for (const auto& [kind, bytes] : children) {
    const std::size_t start = data.size();
    if (kind == Kind::kNumber || kind == Kind::kContainer) data.resize(align_up(start, 4));
    data += bytes;
    entries += word_bytes(static_cast<std::size_t>(kind) << kKindShift | (data.size() - start));
  }
  return {Kind::kContainer, entries + data};
}

void append_code_point(std::string& out, std::uint32_t code) {
  const int more =
      static_cast<int>(code >= 0x80) + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out += static_cast<char>((more == 0 ? 0 : 0xFF80U >> more) | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

// After a mistake it goes on with no text left, and `parse` then returns nothing.
class JsonParser {
 public:
  JsonParser(const Type& type, std::string_view text) : type_(type), rest_(text) {}

  std::optional<std::string> parse() {
    Stored root = value(0);
    if (root.kind != Kind::kContainer) root = store_container(kLoneScalar | kArray | 1, {root});
    if (!valid_ || !trim(rest_).empty()) return std::nullopt;
    return root.bytes;
  }

 private:
  void require(bool condition) {
    valid_ = valid_ && condition;
    if (!valid_) rest_ = {};
  }

  bool accept(std::string_view token) {
    while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
    return consume(rest_, token);
  }

  Stored value(int depth) {
    require(depth < kMaxDepth);
    if (accept("{")) return object(depth);
    if (accept("[")) return array(depth);
    if (accept("\"")) return {Kind::kString, string()};
    if (accept("true")) return {Kind::kTrue};
    if (accept("false")) return {Kind::kFalse};
    if (accept("null")) return {Kind::kNull};
    return number();
  }

  Stored array(int depth) {
    std::vector<Stored> elements;
    while (valid_ && !accept("]")) {
      require(elements.empty() || accept(","));
      elements.push_back(value(depth + 1));
    }
    return store_container(kArray | elements.size(), elements);
  }

  // Keys are sorted by size first, and the last of several equal ones wins.
  Stored object(int depth) {
    std::map<std::pair<std::size_t, std::string>, Stored> members;
    while (valid_ && !accept("}")) {
      require((members.empty() || accept(",")) && accept("\""));
      const std::string key = string();
      require(accept(":"));
      members.insert_or_assign({key.size(), key}, value(depth + 1));
    }
    std::vector<Stored> children;
    children.reserve(2 * members.size());
    for (const auto& member : members) children.push_back({Kind::kString, member.first.second});
    for (auto& member : members) children.push_back(std::move(member.second));
    return store_container(kObject | members.size(), children);
  }

  Stored number() {
    const std::string_view text = rest_.substr(0, rest_.find_first_not_of("0123456789+-.eE"));
    rest_.remove_prefix(text.size());
    const std::string datum = parse_numeric(text).value_or("");
    require(!datum.empty());
    return {Kind::kNumber, word_bytes((4 + datum.size()) << 2) + datum};
  }

  // From behind the opening quote.
  std::string string() {
    std::string text;
    while (valid_ && !consume(rest_, "\"")) {
      if (consume(rest_, "\\u")) {
        append_code_point(text, code_point());
      } else {
        text += consume(rest_, "\\") ? escaped(next()) : next();
      }
    }
    const std::optional<std::string> stored = to_stored_text(type_, text);
    require(stored && is_valid_utf8(text));
    return stored.value_or("");
  }

  char next() {
    require(!rest_.empty());
    const char c = valid_ ? rest_.front() : '\0';
    rest_.remove_prefix(valid_ ? 1 : 0);
    return c;
  }

  char escaped(char letter) {
    const std::size_t index = std::string_view("\"\\/bfnrt").find(letter);
    require(index != std::string_view::npos);
    return valid_ ? "\"\\/\b\f\n\r\t"[index] : '\0';
  }

  std::uint32_t code_unit() {
    const std::array digits = {next(), next(), next(), next()};
    std::uint16_t unit = 0;
    require(std::from_chars(digits.begin(), digits.end(), unit, 16).ptr == digits.end() && unit != 0);
    return unit;
  }

  std::uint32_t code_point() {
    const std::uint32_t first = code_unit();
    if (first >> 10 != 0xD800 >> 10) return first;
    require(consume(rest_, "\\u"));
    const std::uint32_t second = code_unit();
    require(second >> 10 == 0xDC00 >> 10);
    return 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
  }

  const Type& type_;
  std::string_view rest_;
  bool valid_ = true;
};

}  // namespace

std::optional<std::string> parse_jsonb(const Type& type, std::string_view text) {
  return JsonParser(type, text).parse();
}

}  // namespace walsift
