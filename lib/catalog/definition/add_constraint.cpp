#include "catalog/definition/add_constraint.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "catalog/definition/table_shape.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

std::vector<SystemRow> constraints_of(Draft& draft, const DraftTable& table) {
  return sorted_by(draft.catalogs.where("pg_constraint", "conrelid", table.oid()), "conname");
}

const char* validity_sql(const SystemRow& constraint) {
  if (constraint.has("conenforced") && !constraint.flag("conenforced")) return " NOT ENFORCED";
  return constraint.flag("convalidated") ? "" : " NOT VALID";
}

std::string comment_on_constraint(Draft& draft, const DraftTable& table, const SystemRow& constraint) {
  return draft.comment({catalog_oid::kConstraint, constraint.oid()},
                       fmt::format("CONSTRAINT {} ON {}", name_sql(constraint.text("conname")), table.name));
}

// Whether a parent hands down the constraint in the same state, so that the table needs no statement for it.
bool is_handed_down(Draft& draft, const DraftTable& table, const SystemRow& own) {
  if (own.flag("conislocal")) return false;
  return std::ranges::any_of(table.parents, [&](const DraftTable* parent) {
    if (own.letter("contype") == 'n') {
      const DraftColumn* const column = table.column(own.numbers("conkey").at(0));
      const DraftColumn* const theirs = column != nullptr ? parent->column_like(*column) : nullptr;
      return theirs != nullptr && theirs->row.flag("attnotnull");
    }
    return std::ranges::any_of(
        draft.catalogs.where("pg_constraint", "conrelid", parent->oid()), [&](auto& theirs) {
          return theirs.stored("conname") == own.stored("conname") && theirs.letter("contype") == 'c' &&
                 !theirs.flag("connoinherit") &&
                 (!own.has("conenforced") || own.flag("conenforced") == theirs.flag("conenforced"));
        });
  });
}

// A child that was made after its parent's NOT VALID check has a valid one.
bool is_ahead_of_parents(Draft& draft, const DraftTable& table, const SystemRow& own) {
  return own.flag("convalidated") && std::ranges::none_of(table.parents, [&](const DraftTable* parent) {
           return std::ranges::any_of(
               draft.catalogs.where("pg_constraint", "conrelid", parent->oid()), [&](auto& theirs) {
                 return theirs.stored("conname") == own.stored("conname") && theirs.flag("convalidated");
               });
         });
}

void add_check(Draft& draft, const DraftTable& table, const SystemRow& check) {
  const std::string name = name_sql(check.text("conname"));
  const std::string what = fmt::format("the check {} of {}", quoted_name(check.text("conname")), table.label);
  Spelling statements = draft.spell(&table, [&](Uses& uses) {
    const std::string rule =
        check.letter("contype") == 'n'
            ? "NOT NULL " + table.column_names(check.numbers("conkey"), uses).at(0)
            : fmt::format("CHECK ({})", draft.speller.expression(check.stored("conbin"), table.oid(), uses));
    const std::string sql = fmt::format("ALTER TABLE {} ADD CONSTRAINT {} {}{}", table.name, name, rule,
                                        check.flag("connoinherit") ? " NO INHERIT" : "");
    if (check.flag("convalidated") && may_go_stale(draft, check)) return lenient_check_sql(what, sql);
    return sql + validity_sql(check) + ";\n";
  });
  if (!is_handed_down(draft, table, check)) {
    statements.sql += comment_on_constraint(draft, table, check);
    return draft.add(Draft::Section::kChecks, what, statements);
  }
  if (!statements.is_usable() || check.letter("contype") == 'n') return;
  statements.sql = comment_on_constraint(draft, table, check);
  if (is_ahead_of_parents(draft, table, check))
    statements.sql += fmt::format("ALTER TABLE {} VALIDATE CONSTRAINT {};\n", table.name, name);
  if (!statements.sql.empty()) draft.add(Draft::Section::kFinish, what, statements);
}

bool has_every_row(Draft& draft, const DraftTable& table) {
  if (!table.wanted.has_all_rows) return false;
  if (table.row.letter("relkind") != 'p') return true;
  return std::ranges::all_of(children_of(draft.catalogs, table.oid()), [&](Oid oid) {
    const DraftTable* const child = draft.table(oid);
    return child != nullptr && child->link == DraftTable::Link::kPartition && has_every_row(draft, *child);
  });
}

std::string action_sql(std::string_view event, char action) {
  if (action == 'a') return {};
  return fmt::format(" ON {} {}", event,
                     action == 'r'   ? "RESTRICT"
                     : action == 'c' ? "CASCADE"
                     : action == 'n' ? "SET NULL"
                                     : "SET DEFAULT");
}

std::string foreign_key_sql(const DraftTable& table, const DraftTable& target, const SystemRow& key,
                            Uses& uses) {
  Uses of_target;
  std::vector<std::string> own = table.column_names(key.numbers("conkey"), uses);
  std::vector<std::string> theirs = target.column_names(key.numbers("confkey"), of_target);
  if (has_period(key) && !own.empty() && !theirs.empty()) {
    own.back().insert(0, "PERIOD ");
    theirs.back().insert(0, "PERIOD ");
  }
  std::string sql =
      fmt::format("ALTER TABLE {} ADD CONSTRAINT {} FOREIGN KEY {} REFERENCES {} {}", table.name,
                  name_sql(key.text("conname")), list_sql(own), target.name, list_sql(theirs));
  if (key.letter("confmatchtype") == 'f') sql += " MATCH FULL";
  sql += action_sql("UPDATE", key.letter("confupdtype")) + action_sql("DELETE", key.letter("confdeltype"));
  if (key.has("confdelsetcols"))
    sql += ' ' + list_sql(table.column_names(key.numbers("confdelsetcols"), uses));
  // The two sides may differ in type, and then an extension may supply the operator.
  for (const Oid oid : key.oids("conpfeqop")) uses.objects.insert({catalog_oid::kOperator, oid});
  return sql + deferral_sql(key) + validity_sql(key) + ";\n";
}

DraftTable table_left_out(Draft& draft, Oid oid) {
  const ObjectName name = stored_name(draft.catalogs, {catalog_oid::kRelation, oid});
  DraftTable table{draft.catalogs.get("pg_class", oid), {oid}, name_sql(name), name_label(name)};
  choose_columns(draft, table);
  return table;
}

void suggest_foreign_key(Draft& draft, const DraftTable& table, const SystemRow& key) {
  // A partition gets its parent's keys when it is attached.
  if (!table.unwanted_columns.empty() || key.oid("conparentid") != Oid{}) return;
  const DraftTable target = table_left_out(draft, key.oid("confrelid"));
  draft.suggest(target.label, [&](Uses& uses) { return foreign_key_sql(table, target, key, uses); });
}

// DROP TABLE CASCADE takes them from the tables that stay.
void suggest_incoming_keys(Draft& draft, const DraftTable& table) {
  if (!draft.options.into.empty() || !table.unwanted_columns.empty() || !has_every_row(draft, table)) return;
  for (const SystemRow& key : draft.catalogs.where("pg_constraint", "confrelid", table.oid())) {
    if (key.oid("conparentid") != Oid{} || draft.table(key.oid("conrelid")) != nullptr) continue;
    const DraftTable other = table_left_out(draft, key.oid("conrelid"));
    draft.note(fmt::format("the foreign key {} of {} is left out with its table, and points at {}",
                           quoted_name(key.text("conname")), other.label, table.label));
    draft.suggest(other.label, [&](Uses& uses) { return foreign_key_sql(other, table, key, uses); });
  }
}

Spelling spell_foreign_key(Draft& draft, const DraftTable& table, const SystemRow& key) {
  const DraftTable* const target = draft.table(key.oid("confrelid"));
  const auto unwanted = [&](std::string_view part) {
    const ObjectName name = stored_name(draft.catalogs, {catalog_oid::kRelation, key.oid("confrelid")});
    return Spelling{.fate = Spelling::Fate::kUnwanted,
                    .reason = fmt::format("it points at {}, {} left out", name_label(name), part)};
  };
  if (target == nullptr) {
    suggest_foreign_key(draft, table, key);
    return unwanted("which is");
  }
  if (!has_every_row(draft, *target)) return unwanted("of which rows or partitions are");
  Spelling statements =
      draft.spell(&table, [&](Uses& uses) { return foreign_key_sql(table, *target, key, uses); });
  const auto index = draft.made_indexes.find(key.oid("conindid"));
  if (!statements.is_usable() ||
      (index != draft.made_indexes.end() && index->second == Spelling::Fate::kSure))
    return statements;
  if (!target->unwanted_columns.empty()) return unwanted("whose key is");
  return {.fate = Spelling::Fate::kLost, .reason = "the key at which it points is not sure to be made"};
}

// The server makes a copy for each partition, on both sides.
bool is_copied_by_server(Draft& draft, const DraftTable& table, const SystemRow& key) {
  const SystemRow* const original = draft.catalogs.find("pg_constraint", key.oid("conparentid"));
  return original != nullptr &&
         (original->oid("conrelid") == table.oid() || table.link == DraftTable::Link::kPartition);
}

// The server names those copies itself, and one of an earlier key may have got the name of this one.
std::string free_name_sql(Draft& draft, const DraftTable& table, const SystemRow& key) {
  const std::string name = key.text("conname");
  return do_sql(block_if(
      fmt::format("EXISTS (SELECT FROM pg_constraint WHERE conrelid = {}::regclass AND conname = {})",
                  lookup_sql(draft.name_of({catalog_oid::kRelation, table.oid()})), string_sql(name)),
      fmt::format("ALTER TABLE {} RENAME CONSTRAINT {} TO partition_fkey_{};\n", table.name, name_sql(name),
                  raw(key.oid()))));
}

}  // namespace

void add_checks(Draft& draft, const DraftTable& table) {
  for (const SystemRow& row : constraints_of(draft, table)) {
    const char kind = row.letter("contype");
    if (kind == 'c' || (kind == 'n' && !row.flag("convalidated"))) add_check(draft, table, row);
  }
}

void add_foreign_keys(Draft& draft, const DraftTable& table) {
  std::vector<SystemRow> keys = constraints_of(draft, table);
  std::erase_if(keys, [](const SystemRow& row) { return row.letter("contype") != 'f'; });
  const bool has_copies =
      std::erase_if(keys, [&](const SystemRow& key) { return is_copied_by_server(draft, table, key); }) > 0;
  for (const SystemRow& key : keys) {
    Spelling statements = spell_foreign_key(draft, table, key);
    if (has_copies && (&key != keys.data() || table.link == DraftTable::Link::kPartition))
      statements.sql.insert(0, free_name_sql(draft, table, key));
    statements.sql += comment_on_constraint(draft, table, key);
    draft.add(Draft::Section::kForeignKeys,
              fmt::format("the foreign key {} of {}", quoted_name(key.text("conname")), table.label),
              statements);
  }
  suggest_incoming_keys(draft, table);
}

// A tree names each function that it calls as funcid or opfuncid. Names in it have their spaces escaped.
bool may_go_stale(Draft& draft, const SystemRow& check) {
  constexpr std::string_view kField = "funcid ";
  const std::string_view tree = check.stored("conbin");
  for (std::size_t at = tree.find(kField); at != std::string_view::npos; at = tree.find(kField, at + 1)) {
    std::uint32_t oid = 0;
    std::from_chars(tree.data() + at + kField.size(), tree.data() + tree.size(), oid);
    const SystemRow* const function = draft.catalogs.find("pg_proc", Oid{oid});
    // A user's function may look at other tables, whatever it claims.
    if (function != nullptr && (function->letter("provolatile") != 'i' || !is_built_in(Oid{oid})))
      return true;
  }
  return tree.find("{SQLVALUEFUNCTION ") != std::string_view::npos ||
         tree.find("{COERCEVIAIO ") != std::string_view::npos;
}

// A domain that lies within an array cannot be validated, and a parent's check cannot be where a child's is
// not.
std::string lenient_check_sql(std::string_view what, std::string_view statement) {
  return do_sql(
      fmt::format("BEGIN\n  {0};\nEXCEPTION WHEN check_violation OR feature_not_supported OR "
                  "invalid_object_definition THEN\n"
                  "  {0} NOT VALID;\n  RAISE WARNING '% holds for new rows only: %', {1}, SQLERRM;\nEND;\n",
                  statement, string_sql(what)));
}

std::string deferral_sql(const SystemRow& constraint) {
  if (!constraint.flag("condeferrable")) return {};
  return constraint.flag("condeferred") ? " DEFERRABLE INITIALLY DEFERRED" : " DEFERRABLE";
}

bool has_period(const SystemRow& constraint) {
  return constraint.has("conperiod") && constraint.flag("conperiod");
}

}  // namespace walsift
