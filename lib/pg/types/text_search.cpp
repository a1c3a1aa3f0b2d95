// The text of tsvector and tsquery.

#include "base/digits.h"
#include "pg/types/encoding.h"
#include "pg/types/printers.h"
#include "pg/types/tree_text.h"

namespace walsift {
namespace {

// Leaves `in` behind the lexeme.
void append_lexeme(const Type& type, ByteCursor& in, std::size_t offset, std::size_t size, Buffer& out) {
  Buffer scratch;
  in.skip(offset, "lexeme offset");
  append_quoted(out, as_utf8(type, as_text(in.take(size, "lexeme")), scratch), '\'', Escape::kByDoubling);
}

// | count | for each: 14 bits of position, 2 of weight |
void append_positions(ByteCursor& in, Buffer& out) {
  in.align(2);
  const auto count = in.read<std::uint16_t>("count of positions");
  for (std::size_t i = 0; i < count; ++i) {
    const auto position = in.read<std::uint16_t>("lexeme position");
    out.append(i == 0 ? ':' : ',');
    append_integer(out, position & 0x3FFF);
    if (position >> 14 != 0) out.append(static_cast<char>('D' - (position >> 14)));
  }
}

// | count | items in prefix order, the right operand first | lexemes |
class QueryPrinter {
 public:
  QueryPrinter(const Type& type, Bytes datum, Buffer& out) : type_(type), out_(out) {
    ByteCursor in(datum);
    items_ = in.take(in.read<std::uint32_t>("count of query items") * sizeof(Item), "query items");
    lexemes_ = in.rest();
  }

  void print() {
    if (!items_.empty()) text_.add(Node{});
    text_.print(type_, items_.size() / sizeof(Item), out_, [this](const Node& node) { expand(node); });
  }

 private:
  enum Operator : std::uint8_t { kNot = 1, kAnd, kOr, kPhrase };

  struct Item {
    std::uint8_t kind;     // 1 for a lexeme, 2 for an operator
    std::uint8_t detail;   // the weights, or the operator
    std::int16_t number;   // 1 in the low byte for a prefix, or a phrase's distance
    std::uint32_t left;    // how many items further on the left operand is
    std::uint32_t lexeme;  // 12 bits of size, 20 of offset
  };

  struct Node {
    std::size_t index = 0;
    int bare_from = 0;  // an operator that binds more loosely needs parentheses
  };

  static int tightness(std::uint8_t op) { return std::array{4, 2, 1, 3}.at(op - 1U); }

  static std::string symbol(const Item& item) {
    if (item.detail != kPhrase) return item.detail == kAnd ? " & " : " | ";
    return item.number == 1 ? " <-> " : " <" + std::to_string(item.number) + "> ";
  }

  void append_operand(const Item& item) {
    ByteCursor in(lexemes_);
    append_lexeme(type_, in, item.lexeme >> 12, item.lexeme & 0xFFF, out_);
    const bool prefix = (item.number & 0xFF) != 0;
    if (prefix || item.detail != 0) out_.append(prefix ? ":*" : ":");
    for (int i = 0; i < 4; ++i) {
      if ((item.detail & (8 >> i)) != 0) out_.append(static_cast<char>('A' + i));
    }
  }

  void expand(const Node& node) {
    const auto item = read_at<Item>(items_, node.index * sizeof(Item), "query item");
    if (item.kind == 1) {
      append_operand(item);
      return;
    }
    if (item.kind != 2 || item.detail < kNot || item.detail > kPhrase) throw_malformed(type_.name);
    const int own = tightness(item.detail);
    if (own < node.bare_from) text_.add("( ");
    if (item.detail != kNot) text_.add(Node{node.index + item.left, own});
    text_.add(item.detail == kNot ? "!" : symbol(item));
    // Phrases are not associative, so one on the right keeps its parentheses.
    text_.add(Node{node.index + 1, item.detail == kPhrase ? own + 1 : own});
    if (own < node.bare_from) text_.add(" )");
  }

  const Type& type_;
  Buffer& out_;
  Bytes items_, lexemes_;
  TreeText<Node> text_;
};

}  // namespace

// | count | for each: 1 bit "has positions", 11 of size, 20 of offset | lexemes, each with its positions |
void print_tsvector(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  ByteCursor entries(in.take(std::size_t{4} * in.read<std::uint32_t>("count of lexemes"), "lexeme entries"));
  ByteCursor lexemes(in.rest());
  while (!entries.empty()) {
    if (entries.position() > 0) out.append(' ');
    const auto entry = entries.read<std::uint32_t>("lexeme entry");
    if (entry >> 12 < lexemes.position()) throw_malformed(type.name);
    append_lexeme(type, lexemes, (entry >> 12) - lexemes.position(), entry >> 1 & 0x7FF, out);
    if ((entry & 1) != 0) append_positions(lexemes, out);
  }
}

void print_tsquery(const Type& type, Bytes datum, Buffer& out) { QueryPrinter(type, datum, out).print(); }

}  // namespace walsift
