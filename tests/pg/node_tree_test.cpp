#include "pg/expression/node_tree.h"

#include <gmock/gmock.h>

#include <array>

#include "pg/expression/nodes.h"
#include "pg/expression/type_modifier.h"

namespace walsift {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

auto refuses_with(const std::string& text) { return ThrowsMessage<Unspellable>(HasSubstr(text)); }

TEST(NodeTree, ReadsFieldsListsAndNulls) {
  const auto tree =
      NodeTree::parse("{A :id 4294967295 :n -1 :yes true :none <> :oids (o 5 6) :args ({B} <>)}");
  EXPECT_EQ(tree.kind(), "A");
  EXPECT_EQ(tree["id"].oid(), Oid{4294967295});
  EXPECT_EQ(tree["n"].integer(), -1);
  EXPECT_TRUE(tree["yes"].flag());
  EXPECT_TRUE(tree["none"].items().empty());
  EXPECT_EQ(tree["oids"].item(1).oid(), Oid{6});
  EXPECT_TRUE(tree["args"].item(0).is("B"));
  EXPECT_TRUE(tree["args"].item(1).is_null());
  EXPECT_FALSE(tree.has("other"));
}

TEST(NodeTree, GivesAKindOneNameOnEveryMajor) {
  EXPECT_EQ(NodeTree::parse("{WHEN}").kind(), NodeTree::parse("{CASEWHEN}").kind());
}

TEST(NodeTree, TakesNoNameForSyntax) {
  const auto tree = NodeTree::parse(R"-({A :a :b :c [ :d \<> :e \"\ \{\\" :f ("x\)"" "o") :g ""})-");
  EXPECT_EQ(tree["a"].text(), ":b");
  EXPECT_EQ(tree["c"].text(), "[");
  EXPECT_EQ(tree["d"].text(), "<>");
  EXPECT_EQ(tree["e"].text(), R"(" {\")");
  EXPECT_EQ(tree["f"].item(0).text(), "x)\"");
  EXPECT_EQ(tree["f"].item(1).text(), "o");
  EXPECT_EQ(tree["g"].text(), "");
}

TEST(NodeTree, RefusesEveryCutOfATree) {
  const std::string whole = R"({A :args ({CONST :constvalue 1 [ 1 0 ]} <>) :name a\ b})";
  EXPECT_NO_THROW(NodeTree::parse(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT([&] { NodeTree::parse(whole.substr(0, size)); }, refuses_with("malformed")) << size;
  }
  for (const char* text : {"{A} {B}", "{A b 1}", "{A :b}", "{A [ 1 ]}", "(}", "{\x1b}", "{A :b <> [ ]}"}) {
    EXPECT_THAT([&] { NodeTree::parse(text); }, refuses_with("malformed")) << text;
  }
}

TEST(NodeTree, NamesWhatItsReaderDoesNotKnow) {
  const auto tree = NodeTree::parse("{A :op 2 :low -1 :arg {SUBLINK} :args (1)}");
  const std::array choices{'a', 'b'};
  EXPECT_EQ(tree["args"].item(0).pick(choices), 'b');
  EXPECT_THAT([&] { tree["op"].pick(choices); }, refuses_with("2 as op"));
  EXPECT_THAT([&] { tree["low"].pick(choices); }, refuses_with("-1 as low"));
  EXPECT_THAT([&] { result_type(tree["arg"]); }, refuses_with("SUBLINK as arg"));
  EXPECT_THAT([&] { tree["args"].item(1); }, refuses_with("as args"));
  EXPECT_THAT([&] { tree["name"]; }, refuses_with("A with no name"));
}

TEST(NodeTree, StopsAtItsLimits) {
  const auto nested = [](int depth) { return std::string(depth, '(') + std::string(depth, ')'); };
  EXPECT_NO_THROW(NodeTree::parse(nested(NodeTree::kMaxDepth)));
  EXPECT_THAT([&] { NodeTree::parse(nested(NodeTree::kMaxDepth + 1)); }, refuses_with("over 1000 deep"));
  std::string wide = "(";
  for (std::size_t i = 0; i < NodeTree::kMaxParts; ++i) wide += "1 ";
  EXPECT_THAT([&] { NodeTree::parse(wide + ")"); }, refuses_with("over 1000000 parts"));
}

TEST(ConstantBytes, AreThoseOfTheValueAlone) {
  const auto bytes = [](const std::string& length, const std::string& value) {
    return constant_bytes(NodeTree::parse("{CONST :constlen " + length + " :constvalue " + value + "}"));
  };
  EXPECT_EQ(bytes("2", "2 [ -2 -1 -1 -1 -1 -1 -1 -1 ]"), "\xFE\xFF");
  EXPECT_EQ(bytes("2", "2 [ 254 255 255 255 255 255 255 255 ]"), "\xFE\xFF");
  EXPECT_EQ(bytes("-1", "5 [ 20 0 0 0 97 ]"), "a");
  EXPECT_EQ(bytes("-1", "2 [ 5 97 ]"), "a");
  EXPECT_EQ(bytes("-2", "2 [ 97 0 ]"), "a");
  EXPECT_THROW(bytes("-1", "5 [ 24 0 0 0 97 ]"), Unspellable);
  EXPECT_THROW(bytes("4", "4 [ 1 ]"), Unspellable);
  EXPECT_THROW(bytes("1", "1 [ 256 ]"), Unspellable);
}

TEST(TypeModifier, IsSpeltOnlyWhereItsPrinterIsKnown) {
  EXPECT_EQ(type_modifier("", 3), "(3)");
  EXPECT_EQ(type_modifier("varchartypmodout", 14), "(10)");
  EXPECT_EQ(type_modifier("postgis_typmod_out", 1107460), "(Point,4326)");
  EXPECT_EQ(type_modifier("postgis_typmod_out", 27), "(MultiPolygonZM)");
  EXPECT_EQ(type_modifier("postgis_typmod_out", 16 << 2), std::nullopt);
  EXPECT_EQ(type_modifier("other_typmod_out", 3), std::nullopt);
}

}  // namespace
}  // namespace walsift
