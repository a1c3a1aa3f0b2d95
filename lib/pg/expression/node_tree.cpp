#include "pg/expression/node_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/ascii.h"

namespace walsift {
namespace {

// Older majors leave "EXPR" off some kinds.
constexpr auto kFormerKinds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ARRAY", "ARRAYEXPR"},
    {"CASE", "CASEEXPR"},
    {"COALESCE", "COALESCEEXPR"},
    {"COLLATE", "COLLATEEXPR"},
    {"MINMAX", "MINMAXEXPR"},
    {"ROW", "ROWEXPR"},
    {"ROWCOMPARE", "ROWCOMPAREEXPR"},
    {"WHEN", "CASEWHEN"},
});

std::string_view present_kind(std::string_view kind) {
  const auto* const found =
      std::ranges::find_if(kFormerKinds, [&](const auto& names) { return names.first == kind; });
  return found == kFormerKinds.end() ? kind : found->second;
}

bool is_bracket(char c) { return c == '(' || c == ')' || c == '{' || c == '}'; }
bool is_separator(char c) { return c == ' ' || c == '\n' || c == '\t'; }

// Takes a bracket, or a word in which a backslash protects the next character. Empty at the end.
std::string_view take_token(std::string_view& rest) {
  while (!rest.empty() && is_separator(rest.front())) rest.remove_prefix(1);
  std::size_t size = 0;
  while (size < rest.size() && !is_separator(rest[size]) && !is_bracket(rest[size])) {
    size += rest[size] == '\\' ? 2U : 1U;
  }
  const std::string_view token = rest.substr(0, std::max<std::size_t>(size, 1));
  rest.remove_prefix(token.size());
  return token;
}

template <class Number>
std::optional<Number> token_number(std::string_view token) {
  Number number = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), number);
  if (error != std::errc{} || end != token.data() + token.size()) return std::nullopt;
  return number;
}

// Kinds and fields go into messages, so they must be plain.
bool is_c_name(std::string_view name) {
  const auto plain = [](char c) {
    return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || is_digit(c) || c == '_';
  };
  return !name.empty() && name.size() < 64 && std::ranges::all_of(name, plain);
}

}  // namespace

class NodeTree::Parser {
 public:
  explicit Parser(std::string_view text) : size_(text.size()), rest_(text) {}

  NodeTree whole() {
    NodeTree tree = value(next(), "expression", 1);
    if (!take_token(rest_).empty()) fail();
    return tree;
  }

 private:
  [[noreturn]] void fail() const {
    throw Unspellable(fmt::format("its stored tree is malformed at byte {}", size_ - rest_.size()));
  }

  std::string_view next() {
    const std::string_view token = take_token(rest_);
    if (token.empty()) fail();
    return token;
  }

  NodeTree value(std::string_view token, std::string_view field, int depth) {
    if (++parts_ > kMaxParts) throw Unspellable(fmt::format("its stored tree has over {} parts", kMaxParts));
    if (token == "}" || token == ")") fail();
    NodeTree tree;
    tree.field_ = field;
    if (token == "{" || token == "(") {
      if (depth > kMaxDepth) throw Unspellable(fmt::format("its stored tree is over {} deep", kMaxDepth));
      token == "{" ? read_node(tree, depth) : read_list(tree, depth);
    } else if (token != "<>") {
      tree.form_ = Form::kToken;
      tree.text_ = token;
    }
    return tree;
  }

  void read_node(NodeTree& node, int depth) {
    node.form_ = Form::kNode;
    node.text_ = present_kind(next());
    if (!is_c_name(node.text_)) fail();
    for (std::string_view token = next(); token != "}"; token = next()) {
      if (token == "[" && !node.parts_.empty()) {
        read_datum(node.parts_.back());
      } else {
        if (!consume(token, ":") || !is_c_name(token)) fail();
        node.parts_.push_back(value(next(), token, depth + 1));
      }
    }
  }

  void read_list(NodeTree& list, int depth) {
    list.form_ = Form::kList;
    std::string_view token = next();
    // A letter opens a list of integers, oids or xids, or a set of bits.
    if (token == "i" || token == "o" || token == "x" || token == "b") token = next();
    for (; token != ")"; token = next()) list.parts_.push_back(value(token, list.field_, depth + 1));
  }

  // `datum` has been read as a token, which is its length.
  void read_datum(NodeTree& datum) {
    const std::size_t end = rest_.find(']');
    if (datum.form_ != Form::kToken || end == std::string_view::npos) fail();
    datum.form_ = Form::kDatum;
    datum.text_ = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
  }

  std::size_t size_;
  std::string_view rest_;
  std::size_t parts_ = 0;
};

NodeTree NodeTree::parse(std::string_view text) { return Parser(text).whole(); }

void NodeTree::refuse() const {
  const bool plain = form_ == Form::kNode || (form_ == Form::kToken && token_number<std::int64_t>(text_));
  throw Unspellable(
      fmt::format("its stored tree has {} as {}, which is not known", plain ? text_ : "a value", field_));
}

void NodeTree::require(Form form) const {
  if (form_ != form) refuse();
}

std::string_view NodeTree::kind() const {
  require(Form::kNode);
  return text_;
}

const NodeTree* NodeTree::find(std::string_view field) const {
  require(Form::kNode);
  const auto found = std::ranges::find(parts_, field, &NodeTree::field_);
  return found == parts_.end() ? nullptr : &*found;
}

const NodeTree& NodeTree::operator[](std::string_view field) const {
  const NodeTree* const found = find(field);
  if (found == nullptr) throw Unspellable(fmt::format("its stored tree has a {} with no {}", text_, field));
  return *found;
}

std::span<const NodeTree> NodeTree::items() const {
  if (!is_null()) require(Form::kList);
  return parts_;
}

const NodeTree& NodeTree::item(std::size_t index) const {
  if (index >= items().size()) refuse();
  return parts_[index];
}

std::int32_t NodeTree::integer() const {
  require(Form::kToken);
  const auto number = token_number<std::int32_t>(text_);
  if (!number) refuse();
  return *number;
}

Oid NodeTree::oid() const {
  require(Form::kToken);
  const auto number = token_number<std::uint32_t>(text_);
  if (!number) refuse();
  return Oid{*number};
}

bool NodeTree::flag() const {
  require(Form::kToken);
  if (text_ != "true" && text_ != "false") refuse();
  return text_ == "true";
}

// A string in a list stands in double quotes. Any other that starts with one has a backslash before it.
std::string NodeTree::text() const {
  require(Form::kToken);
  std::string_view rest = text_;
  if (rest.size() >= 2 && rest.starts_with('"') && rest.ends_with('"'))
    rest = rest.substr(1, rest.size() - 2);
  std::string text;
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.size() > 1) consume(rest, "\\");
    text += rest.front();
  }
  return text;
}

// Each byte is printed as a `char`, which is signed on some machines.
std::string NodeTree::bytes() const {
  require(Form::kDatum);
  std::string bytes;
  std::string_view rest = text_;
  for (std::string_view token = take_token(rest); !token.empty(); token = take_token(rest)) {
    const auto byte = token_number<int>(token);
    if (!byte || *byte < -128 || *byte > 255) refuse();
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

}  // namespace walsift
