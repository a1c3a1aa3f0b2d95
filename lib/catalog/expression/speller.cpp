#include "catalog/expression/speller.h"

#include <fmt/format.h>

#include "catalog/expression/constants.h"
#include "catalog/expression/sql_writer.h"

namespace walsift {
namespace {

std::string bound_value(const NodeTree& node, ObjectNames& names) {
  if (node.is("CONST")) return untyped_constant(node, names);
  const std::int32_t infinity = node["kind"].integer();
  if (infinity == 0) return untyped_constant(node["value"], names);
  if (infinity != -1 && infinity != 1) node["kind"].refuse();
  return infinity < 0 ? "MINVALUE" : "MAXVALUE";
}

std::string bound_values(const NodeTree& list, ObjectNames& names) {
  std::vector<std::string> values;
  for (const NodeTree& node : list.items()) values.push_back(bound_value(node, names));
  return fmt::format("({})", fmt::join(values, ", "));
}

std::string spell_bound(const NodeTree& bound, ObjectNames& names) {
  if (bound["is_default"].flag()) return "DEFAULT";
  const std::string strategy = bound["strategy"].text();
  if (strategy == "l") return "FOR VALUES IN " + bound_values(bound["listdatums"], names);
  if (strategy == "r") {
    return fmt::format("FOR VALUES FROM {} TO {}", bound_values(bound["lowerdatums"], names),
                       bound_values(bound["upperdatums"], names));
  }
  if (strategy != "h") bound["strategy"].refuse();
  return fmt::format("FOR VALUES WITH (MODULUS {}, REMAINDER {})", bound["modulus"].integer(),
                     bound["remainder"].integer());
}

}  // namespace

struct Speller::State {
  SystemCatalogs& catalogs;
  TypeBuilder types;
  Rename rename;

  // `uses` grows only if the work succeeds.
  template <class Work>
  auto spell(Uses& uses, Work work) {
    Uses found;
    ObjectNames names(catalogs, types, rename, found);
    auto sql = work(names);
    uses.objects.merge(found.objects);
    uses.columns.merge(found.columns);
    return sql;
  }
};

Speller::Speller(SystemCatalogs& catalogs, Rename rename)
    : state_(std::make_unique<State>(State{catalogs, TypeBuilder(catalogs.catalog()), std::move(rename)})) {}

Speller::~Speller() = default;

std::string Speller::expression(std::string_view tree, Oid relation, Uses& uses) const {
  return state_->spell(
      uses, [&](ObjectNames& names) { return SqlWriter(names, relation).coerced(NodeTree::parse(tree)); });
}

std::vector<std::string> Speller::expressions(std::string_view tree, Oid relation, Uses& uses) const {
  return state_->spell(uses, [&](ObjectNames& names) {
    return SqlWriter(names, relation).all_coerced(NodeTree::parse(tree));
  });
}

std::string Speller::partition_bound(std::string_view tree, Uses& uses) const {
  return state_->spell(uses, [&](ObjectNames& names) { return spell_bound(NodeTree::parse(tree), names); });
}

std::string Speller::type(Oid type, std::int32_t typmod, Uses& uses) const {
  return state_->spell(uses, [&](ObjectNames& names) { return names.type({type, typmod}); });
}

std::string Speller::collation(Oid collation, Uses& uses) const {
  return state_->spell(
      uses, [&](ObjectNames& names) { return names.qualified(ObjectNames::kCollations, collation); });
}

std::string Speller::operator_name(Oid oid, Uses& uses) const {
  return state_->spell(uses, [&](ObjectNames& names) { return names.operator_symbol(oid); });
}

std::string Speller::function_name(Oid function, Uses& uses) const {
  return state_->spell(uses, [&](ObjectNames& names) { return names.function(function); });
}

}  // namespace walsift
