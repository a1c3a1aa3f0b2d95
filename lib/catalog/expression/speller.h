// Stored expressions and types as SQL that a server with an empty search_path reads back to the same tree.
// All that it returns is UTF-8 on one line, with every name and string quoted.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pg/expression/node_tree.h"
#include "pg/ids.h"

namespace walsift {

class SystemCatalogs;

// As pg_depend names an object: by the oid of its catalog, such as 1247 for pg_type, and its own.
struct ObjectAddress {
  Oid catalog{};
  Oid oid{};

  auto operator<=>(const ObjectAddress&) const = default;
};

struct ObjectName {
  std::string schema;
  std::string name;
};

// What must exist before a piece of SQL can run.
struct Uses {
  std::set<ObjectAddress> objects;  // only those that initdb does not make; for an array, its element type
  std::set<std::int16_t> columns;   // by attnum; 0 is the whole row
};

// Each call adds to `uses`, or throws Unspellable, whose cause says what is not ordinary. Trees are the text
// of a pg_node_tree, in the server's encoding.
class Speller {
 public:
  // May change the name under which a user's object is written.
  using Rename = std::function<void(ObjectAddress, ObjectName&)>;

  // Borrows the catalogs.
  explicit Speller(SystemCatalogs& catalogs, Rename rename = {});
  ~Speller();

  // A default, a check, a generated column or an index's predicate. The columns are those of `relation`,
  // which is 0 for a domain. The result may follow DEFAULT as it is; elsewhere, put the usual parentheses
  // around it.
  std::string expression(std::string_view tree, Oid relation, Uses& uses) const;
  // Each expression of indexprs or partexprs.
  std::vector<std::string> expressions(std::string_view tree, Oid relation, Uses& uses) const;
  // "FOR VALUES ..." or "DEFAULT".
  std::string partition_bound(std::string_view tree, Uses& uses) const;

  // Such as `numeric(12,2)` or `"public"."mood"[]`.
  std::string type(Oid type, std::int32_t typmod, Uses& uses) const;
  // Such as `"pg_catalog"."C"`.
  std::string collation(Oid collation, Uses& uses) const;
  // Such as `&&` or `OPERATOR("public".&&)`.
  std::string operator_name(Oid oid, Uses& uses) const;
  // Without its arguments.
  std::string function_name(Oid function, Uses& uses) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace walsift
