// The text of a stored expression: parsed, and each of its nodes asked for all that it could be.

#include "pg/expression/nodes.h"
#include "support.h"

namespace walsift::fuzz {
namespace {

void visit(const NodeTree& tree) {
  attempt([&] { tree.text(); });
  attempt([&] { result_type(tree); });
  attempt([&] { cast_step(tree); });
  attempt([&] { constant_number(tree); });
  attempt([&] { std::ranges::for_each(tree.items(), visit); });
  attempt([&] {
    for (const char* field : {"arg", "args", "elements", "expr", "result", "name", "listdatums"}) {
      if (tree.has(field)) visit(tree[field]);
    }
  });
}

}  // namespace

void run(std::uint8_t /*mode*/, Bytes input) { visit(NodeTree::parse(as_text(input))); }

}  // namespace walsift::fuzz
