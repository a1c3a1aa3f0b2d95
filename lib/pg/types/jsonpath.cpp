// A stored jsonpath is a word with the version and the lax flag, then a tree of items:
//   | kind | padding to 4 | offset of the next step, or 0 | the kind's fields |
// Offsets count from the item's own first byte.

#include <fmt/core.h>

#include "base/json_text.h"
#include "pg/types/encoding.h"
#include "pg/types/numeric.h"
#include "pg/types/printers.h"
#include "pg/types/tree_text.h"

namespace walsift {
namespace {

enum class Fields : std::uint8_t { kNone, kString, kNumber, kBool, kOne, kTwo, kSubscripts, kLevels, kRegex };

constexpr int kTightest = 6;

struct ItemForm {
  Fields fields;
  std::string_view before, between, after;
  int tightness = kTightest;
};

constexpr ItemForm word(std::string_view text) { return {Fields::kNone, text}; }
constexpr ItemForm infix(std::string_view text, int tightness) {
  return {Fields::kTwo, "", text, "", tightness};
}
constexpr ItemForm call(std::string_view text) { return {Fields::kOne, text, "", ")"}; }

// In the order of JsonPathItemType.
constexpr std::array kForms = {
    word("null"),
    ItemForm{Fields::kString},
    ItemForm{Fields::kNumber},
    ItemForm{Fields::kBool},
    infix(" && ", 1),
    infix(" || ", 0),
    call("!("),
    ItemForm{Fields::kOne, "(", "", ") is unknown"},
    infix(" == ", 2),
    infix(" != ", 2),
    infix(" < ", 2),
    infix(" > ", 2),
    infix(" <= ", 2),
    infix(" >= ", 2),
    infix(" + ", 3),
    infix(" - ", 3),
    infix(" * ", 4),
    infix(" / ", 4),
    infix(" % ", 4),
    ItemForm{Fields::kOne, "+", "", "", 5},
    ItemForm{Fields::kOne, "-", "", "", 5},
    word("[*]"),
    word(".*"),
    ItemForm{Fields::kSubscripts, "[", "", "]"},
    ItemForm{Fields::kLevels, ".**"},
    ItemForm{Fields::kString, "."},
    word("@"),
    word("$"),
    ItemForm{Fields::kString, "$"},
    call("?("),
    call("exists ("),
    word(".type()"),
    word(".size()"),
    word(".abs()"),
    word(".floor()"),
    word(".ceiling()"),
    word(".double()"),
    call(".datetime("),
    word(".keyvalue()"),
    word(""),
    word("last"),
    infix(" starts with ", 2),
    ItemForm{Fields::kRegex},
    word(".bigint()"),
    word(".boolean()"),
    word(".date()"),
    ItemForm{Fields::kTwo, ".decimal(", ",", ")"},
    word(".integer()"),
    word(".number()"),
    word(".string()"),
    call(".time("),
    call(".time_tz("),
    call(".timestamp("),
    call(".timestamp_tz("),
};

// 13 put this kind in the middle of the list.
constexpr std::size_t kDatetimeKind = 37;
constexpr int kFirstMajorWithDatetime = 13;
constexpr int kFirstMajorThatBracketsNumbers = 15;

std::string level_text(std::uint32_t level) { return level == UINT32_MAX ? "last" : std::to_string(level); }

std::string levels_text(ByteCursor& in) {
  const auto [first, last] = in.read<std::array<std::uint32_t, 2>>("jsonpath levels");
  if (first == 0 && last == UINT32_MAX) return "";
  return "{" + level_text(first) + (first == last ? "" : " to " + level_text(last)) + "}";
}

class PathPrinter {
 public:
  PathPrinter(const Type& type, Bytes items) : type_(type), items_(items) {}

  void print(Buffer& out) {
    text_.add(Node{});
    text_.print(type_, items_.size() / 5, out, [this](const Node& node) { expand(node); });
  }

 private:
  struct Node {
    std::size_t position = 0;
    int bare_from = kTightest + 1;  // an operator that binds more loosely needs parentheses
  };

  const ItemForm& read_form(ByteCursor& in) const {
    std::size_t kind = in.read<std::uint8_t>("jsonpath item");
    if (kind >= kDatetimeKind && type_.major < kFirstMajorWithDatetime) ++kind;
    if (kind >= kForms.size()) throw_malformed(type_.name);
    in.align(4);
    return kForms.at(kind);
  }

  static std::uint32_t read_word(ByteCursor& in) { return in.read<std::uint32_t>("jsonpath field"); }

  // An offset of 0 stands for an argument that was left out.
  void add_child(const Node& parent, std::string_view before, std::uint32_t offset, int bare_from) {
    if (offset == 0) return;
    text_.add(before);
    text_.add(Node{parent.position + offset, bare_from});
  }

  void add_string(ByteCursor& in) {
    Buffer scratch;
    Buffer quoted;
    append_json_string(quoted, as_utf8(type_, as_text(in.take(read_word(in), "jsonpath string")), scratch),
                       C1Controls::kKept);
    text_.add(quoted.text());
  }

  void add_number(ByteCursor& in) {
    Arena scratch(0);
    Buffer digits;
    Numeric(varlena_payload(first_varlena(in.rest()), scratch)).append_text(digits);
    text_.add(digits.text());
  }

  void add_subscripts(const Node& node, ByteCursor& in) {
    const std::uint32_t count = read_word(in);
    for (std::uint32_t i = 0; i < count; ++i) {
      add_child(node, i == 0 ? "" : ",", read_word(in), 0);
      add_child(node, " to ", read_word(in), 0);
    }
  }

  void add_regex(const Node& node, ByteCursor& in) {
    const std::uint32_t flags = read_word(in);
    add_child(node, "", read_word(in), kTightest + 1);
    text_.add(" like_regex ");
    add_string(in);
    std::string letters;
    for (std::size_t i = 0; i < 5; ++i) letters.append(flags >> i & 1, "ismxq"[i]);
    if (flags != 0) text_.add(fmt::format(" flag \"{}\"", letters));
  }

  void add_fields(const Node& node, const ItemForm& form, ByteCursor& in) {
    const int bare_from = form.tightness == kTightest ? 0 : form.tightness + 1;
    switch (form.fields) {
      case Fields::kNone: break;
      case Fields::kString: add_string(in); break;
      case Fields::kNumber: add_number(in); break;
      case Fields::kBool: text_.add(in.read<std::uint8_t>("jsonpath boolean") != 0 ? "true" : "false"); break;
      case Fields::kSubscripts: add_subscripts(node, in); break;
      case Fields::kLevels: text_.add(levels_text(in)); break;
      case Fields::kRegex: add_regex(node, in); break;
      case Fields::kOne:
      case Fields::kTwo:
        add_child(node, "", read_word(in), bare_from);
        if (form.fields == Fields::kTwo) add_child(node, form.between, read_word(in), bare_from);
    }
  }

  void expand(const Node& node) {
    ByteCursor in(items_);
    in.skip(node.position, "jsonpath offset");
    const ItemForm& form = read_form(in);
    const std::uint32_t next = read_word(in);
    const bool is_operator = form.tightness < kTightest || form.fields == Fields::kRegex;
    const bool bracketed =
        (is_operator && form.tightness < node.bare_from) ||
        (form.fields == Fields::kNumber && next != 0 && type_.major >= kFirstMajorThatBracketsNumbers);
    if (bracketed) text_.add("(");
    text_.add(form.before);
    add_fields(node, form, in);
    text_.add(form.after);
    if (bracketed) text_.add(")");
    add_child(node, "", next, kTightest + 1);
  }

  const Type& type_;
  Bytes items_;
  TreeText<Node> text_;
};

}  // namespace

void print_jsonpath(const Type& type, Bytes datum, Buffer& out) {
  constexpr std::uint32_t kLax = 0x80000000;
  ByteCursor in(datum);
  const auto header = in.read<std::uint32_t>("jsonpath header");
  if ((header & ~kLax) != 1) throw_malformed(type.name);
  if ((header & kLax) == 0) out.append("strict ");
  PathPrinter(type, in.rest()).print(out);
}

}  // namespace walsift
