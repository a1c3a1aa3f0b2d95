// XMLELEMENT and its kind.

#include <fmt/format.h>

#include <array>

#include "catalog/expression/sql_writer.h"

namespace walsift {
namespace {

enum class XmlOperation : std::uint8_t {
  kConcat,
  kElement,
  kForest,
  kParse,
  kPi,
  kRoot,
  kSerialize,
  kIsDocument
};

std::string_view xml_option(const NodeTree& node) {
  static constexpr auto kOptions = std::to_array<std::string_view>({"DOCUMENT", "CONTENT"});
  return node["xmloption"].pick(kOptions);
}

std::string_view xml_standalone(const NodeTree& constant) {
  constexpr auto kClauses =
      std::to_array<std::string_view>({", STANDALONE YES", ", STANDALONE NO", ", STANDALONE NO VALUE", ""});
  const auto index = static_cast<std::size_t>(constant_number(constant));
  if (index >= kClauses.size()) constant.refuse();
  return kClauses[index];
}

}  // namespace

// A name is stored as XML has it, with _xHHHH_ for what XML forbids.
std::string SqlWriter::xml_name(const NodeTree& token) {
  const std::string name = names_.utf8(token.text());
  if (name.find("_x") != std::string::npos) throw Unspellable("it has an XML name with an escaped character");
  return names_.quote(name);
}

SqlWriter::Words SqlWriter::xml_named_values(const NodeTree& node) {
  Words words = arguments(node["named_args"]);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] += " AS " + xml_name(node["arg_names"].item(i));
  return words;
}

std::string SqlWriter::xml(const NodeTree& node) {
  using enum XmlOperation;
  static constexpr std::array kOperations{kConcat, kElement, kForest,    kParse,
                                          kPi,     kRoot,    kSerialize, kIsDocument};
  const NodeTree& list = node["args"];
  const XmlOperation operation = node["op"].pick(kOperations);
  switch (operation) {
    case kConcat: return "XMLCONCAT(" + joined(arguments(list)) + ")";
    case kForest: return "XMLFOREST(" + joined(xml_named_values(node)) + ")";
    case kElement:
    case kPi: {
      Words words = arguments(list);
      if (!node["named_args"].is_null()) {
        words.insert(words.begin(), "XMLATTRIBUTES(" + joined(xml_named_values(node)) + ")");
      }
      words.insert(words.begin(), "NAME " + xml_name(node["name"]));
      return (operation == kPi ? "XMLPI(" : "XMLELEMENT(") + joined(words) + ")";
    }
    case kParse:
      return fmt::format("XMLPARSE({} {} {} WHITESPACE)", xml_option(node), argument(list.item(0)),
                         constant_number(list.item(1)) != 0 ? "PRESERVE" : "STRIP");
    case kRoot:
      return fmt::format("XMLROOT({}, VERSION {}{})", argument(list.item(0)), coerced(list.item(1)),
                         xml_standalone(list.item(2)));
    case kSerialize:
      return fmt::format("XMLSERIALIZE({} {} AS {}{})", xml_option(node), argument(list.item(0)),
                         names_.type({node["type"].oid(), node["typmod"].integer()}),
                         node.has("indent") && node["indent"].flag() ? " INDENT" : "");
    case kIsDocument: break;
  }
  return "(" + coerced(list.item(0)) + " IS DOCUMENT)";
}

}  // namespace walsift
