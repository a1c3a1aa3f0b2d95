// The text of a pg_node_tree, in which the catalogs store expressions:
//   {OPEXPR :opno 521 :args ({VAR :varattno 1} {CONST :constvalue 4 [ 7 0 0 0 0 0 0 0 ]}) :location -1}
// It names its nodes and fields, so one parser serves every major. What they mean is the reader's business.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "pg/ids.h"

namespace walsift {

// Something stored for which no exact SQL is known.
class Unspellable : public Error {
 public:
  using Error::Error;
};

// A node, a list, a token, a datum or null. It borrows the text. Asking it for what it is not, or for a part
// that it lacks, throws Unspellable.
class NodeTree {
 public:
  static constexpr int kMaxDepth = 1000;               // of nodes and lists
  static constexpr std::size_t kMaxParts = 1'000'000;  // of all forms together

  // Throws Unspellable if the text is malformed or past a limit.
  static NodeTree parse(std::string_view text);

  bool is_null() const { return form_ == Form::kNull; }

  // A node. Its kind is the name that the newest major gives it.
  std::string_view kind() const;
  bool is(std::string_view kind) const { return form_ == Form::kNode && text_ == kind; }
  bool has(std::string_view field) const { return find(field) != nullptr; }
  const NodeTree& operator[](std::string_view field) const;

  // A list. An empty one is stored as null.
  std::span<const NodeTree> items() const;
  const NodeTree& item(std::size_t index) const;

  // A token.
  std::int32_t integer() const;
  Oid oid() const;
  bool flag() const;
  std::string text() const;  // in the server's encoding

  // A datum. One that is passed by value has 8 bytes, whatever its type's length.
  std::string bytes() const;

  // For a token that is the number of an enum's member: the entry of `choices` at that place.
  template <class Choices>
  const auto& pick(const Choices& choices) const {
    const auto index = static_cast<std::size_t>(integer());
    if (index >= choices.size()) refuse();
    return choices[index];
  }
  // Throws for a field whose value the reader does not know.
  [[noreturn]] void refuse() const;

 private:
  enum class Form : std::uint8_t { kNull, kToken, kDatum, kList, kNode };
  class Parser;

  const NodeTree* find(std::string_view field) const;
  void require(Form form) const;

  Form form_ = Form::kNull;
  std::string_view field_;  // that holds it, or holds its list
  std::string_view text_;   // a node's kind, a token with its backslashes, or a datum's numbers
  std::vector<NodeTree> parts_;
};

}  // namespace walsift
