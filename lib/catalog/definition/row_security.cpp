#include "catalog/definition/row_security.h"

#include <fmt/format.h>

namespace walsift {
namespace {

const char* command_sql(char command) {
  switch (command) {
    case 'r': return "SELECT";
    case 'a': return "INSERT";
    case 'w': return "UPDATE";
    case 'd': return "DELETE";
    case '*': return "ALL";
    default: throw Unspellable("it is for a command that is not known");
  }
}

std::string policy_sql(Draft& draft, const DraftTable& table, const SystemRow& policy, Uses& uses) {
  std::vector<std::string> roles;
  for (const Oid oid : policy.oids("polroles")) {
    const ObjectAddress role{catalog_oid::kRole, oid};
    roles.push_back(oid == Oid{} ? "PUBLIC" : name_sql(draft.name_of(role).name));
    if (oid != Oid{}) uses.objects.insert(role);
  }
  const std::string name = fmt::format("POLICY {} ON {}", name_sql(policy.text("polname")), table.name);
  std::string sql = fmt::format("CREATE {} AS {} FOR {} TO {}", name,
                                policy.flag("polpermissive") ? "PERMISSIVE" : "RESTRICTIVE",
                                command_sql(policy.letter("polcmd")), fmt::join(roles, ", "));
  for (const auto& [column, clause] : {std::pair("polqual", "USING"), {"polwithcheck", "WITH CHECK"}}) {
    if (policy.has(column))
      sql +=
          fmt::format(" {} ({})", clause, draft.speller.expression(policy.stored(column), table.oid(), uses));
  }
  return sql + ";\n" + draft.comment({catalog_oid::kPolicy, policy.oid()}, name);
}

}  // namespace

void add_row_security(Draft& draft, const DraftTable& table) {
  const bool is_on = table.row.flag("relrowsecurity");
  if (is_on)
    draft.add(Draft::Section::kSecurity,
              fmt::format("ALTER TABLE {} ENABLE ROW LEVEL SECURITY;\n", table.name));
  if (table.row.flag("relforcerowsecurity"))
    draft.add(Draft::Section::kSecurity,
              fmt::format("ALTER TABLE {} FORCE ROW LEVEL SECURITY;\n", table.name));
  const std::vector<SystemRow> policies =
      sorted_by(draft.catalogs.where("pg_policy", "polrelid", table.oid()), "polname");
  if (policies.empty()) return;
  Spelling statements = draft.spell(&table, [&](Uses& uses) {
    std::string sql;
    for (const SystemRow& policy : policies) sql += policy_sql(draft, table, policy, uses);
    return sql;
  });
  if (is_on) statements.reason += "; with no policy, row security hides every row";
  if (statements.is_usable()) draft.made_policies += policies.size();
  draft.add(Draft::Section::kSecurity, "the set of policies of " + table.label, statements);
}

}  // namespace walsift
