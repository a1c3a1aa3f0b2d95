#include "clickhouse/alter.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "clickhouse/sql.h"
#include "native/native.h"

namespace walsift {
namespace {

using Names = std::vector<std::string>;

// `_exact` and `_unknown` name columns, so they follow drops and renames.
struct Annotations {
  std::string exact = "_exact", unknown = "_unknown";

  Annotations& forget(const Names& columns) {
    if (columns.empty()) return *this;
    exact = fmt::format("mapFilter((_k, _v) -> NOT has({}, _k), {})", sql::texts(columns), exact);
    unknown = fmt::format("arrayFilter(_k -> NOT has({}, _k), {})", sql::texts(columns), unknown);
    return *this;
  }

  Annotations& rename(const Names& from, const Names& to) {
    if (from.empty()) return *this;
    const std::string renamed = fmt::format("transform(_k, {}, {}, _k)", sql::texts(from), sql::texts(to));
    exact = fmt::format("mapApply((_k, _v) -> ({}, _v), {})", renamed, exact);
    unknown = fmt::format("arrayMap(_k -> {}, {})", renamed, unknown);
    return *this;
  }

  Annotations& fill(const AlterStep& step) {
    for (const AlterStep::Fill& added : step.fills) {
      if (!added.exact) continue;
      exact = fmt::format("mapUpdate({}, mapFilter((_k, _v) -> {}, map({}, {})))", exact,
                          sql::in_relations(added.relations), sql::text(step.after.find(added.column)->name),
                          sql::text(*added.exact));
    }
    return *this;
  }
};

bool same_but_for_null(ColumnType a, const ColumnType& b) {
  a.nullable = b.nullable;
  return clickhouse_type(a) == clickhouse_type(b);
}

bool becomes_text(const Field& before, const Field& after) {
  return before.type.scalar == Scalar::kDecimal && after.type.scalar == Scalar::kText;
}

std::vector<std::int16_t> key_numbers(const Layout& layout) {
  std::vector<std::int16_t> numbers;
  numbers.reserve(layout.key.size());
  for (const std::size_t index : layout.key) numbers.push_back(layout.columns[index].number);
  return numbers;
}

// To ALTER, `x.y` is a part of `x`: it goes when `x` is dropped.
bool looks_nested(const Layout& layout) {
  return std::ranges::any_of(layout.columns,
                             [](const Field& field) { return field.name.find('.') != std::string::npos; });
}

std::string default_value(const Field& field) {
  return fmt::format("defaultValueOfTypeName({})", sql::text(clickhouse_type(field.type)));
}

class TableAlterer {
 public:
  TableAlterer(const Target& target, const Entry& entry, const AlterStep& step)
      : target_(target), entry_(entry), step_(step), table_(target.table(entry.table)) {
    for (const Field& before : step.before.columns) {
      const Field* const after = step.after.find(before.number);
      if (after == nullptr) {
        dropped_.push_back(before.name);
      } else if (after->name != before.name) {
        old_names_.push_back(before.name);
        new_names_.push_back(after->name);
      }
    }
  }

  bool works_in_place() const {
    if (!step_.relabels.empty() || key_changes()) return false;
    if (looks_nested(step_.before) || looks_nested(step_.after)) return false;
    if (std::ranges::find_first_of(new_names_, old_names_) != new_names_.end()) return false;
    return std::ranges::all_of(step_.before.columns, [&](const Field& before) {
      const Field* const after = step_.after.find(before.number);
      if (after == nullptr) return true;
      if (!same_but_for_null(before.type, after->type)) return false;
      return !step_.before.is_key(before) ||
             (before.name == after->name && before.type.nullable == after->type.nullable);
    });
  }

  std::vector<Statement> in_place() {
    drop_columns(dropped_);
    update_annotations(Annotations().forget(dropped_), dropped_);
    rename_columns();
    update_annotations(Annotations().rename(old_names_, new_names_), old_names_);
    const Field* previous = nullptr;
    for (const Field& after : step_.after.columns) {
      add_or_modify(after, previous);
      previous = &after;
    }
    fill_added_columns();
    return std::move(statements_);
  }

  std::vector<Statement> by_copy(const Manifest& manifest) {
    const std::string draft_name = "_walsift_rebuild_" + std::to_string(raw(entry_.oid));
    const std::string draft = target_.table(draft_name);
    const std::string comment =
        fmt::format("{} Rebuilt by entry {} of export {}.", owner_comment(manifest.source, entry_.oid),
                    entry_.number, manifest.id);
    statements_ = target_.catch_up(entry_.table);
    add("CREATE OR REPLACE TABLE " + target_.definition(draft_name, step_.after, comment));
    const std::vector<Field> fields = step_.after.all_fields();
    add(fmt::format("INSERT INTO {} ({})\nSELECT {}\nFROM {} FINAL", draft, column_names(fields),
                    sql::list(fields, [&](const Field& field) { return copied_value(field); }), table_));
    if (key_changes()) {
      statements_.push_back(guard(
          fmt::format("(SELECT count() FROM {} FINAL) != (SELECT count() FROM {} FINAL)", draft, table_), "",
          "the table's new key would merge some of its rows",
          "Begin a new export with --initial-load, and with --as-string for the key's columns."));
    }
    statements_.push_back(
        {fmt::format("EXCHANGE TABLES {} AND {}{}", draft, table_, target_.on_cluster()),
         fmt::format("SELECT count() FROM system.tables WHERE database = {} AND name = {} AND comment = {} "
                     "FORMAT TabSeparated",
                     sql::text(target_.database), sql::text(entry_.table), sql::text(comment))});
    add(fmt::format("DROP TABLE IF EXISTS {}{}", draft, target_.on_cluster()));
    return std::move(statements_);
  }

 private:
  bool key_changes() const { return key_numbers(step_.before) != key_numbers(step_.after); }

  void add(std::string statement) { statements_.push_back({std::move(statement)}); }

  // Replicas pass an ALTER on by themselves.
  void alter(std::string_view action) {
    if (!action.empty()) add(fmt::format("ALTER TABLE {} {}", table_, action));
  }

  // A server that crashes within DROP may keep the values, which a later column of that name would show.
  void drop_columns(const Names& columns) {
    for (const char* const action : {"CLEAR", "DROP"}) {
      alter(sql::list(columns, [&](const std::string& name) {
        return fmt::format("{} COLUMN IF EXISTS {}", action, sql::name(name));
      }));
    }
  }

  // RENAME COLUMN can lose the values, to a crash or to a merge (ClickHouse's issues 113459 and 80648).
  void rename_columns() {
    Names additions, assignments;
    for (std::size_t i = 0; i < old_names_.size(); ++i) {
      const std::string from = sql::name(old_names_[i]), to = sql::name(new_names_[i]);
      const Field& before = *std::ranges::find(step_.before.columns, old_names_[i], &Field::name);
      additions.push_back(
          fmt::format("ADD COLUMN IF NOT EXISTS {} {} AFTER {}", to, clickhouse_type(before.type), from));
      assignments.push_back(fmt::format("{} = {}", to, from));
    }
    alter(sql::list(additions, std::identity()));
    if (!assignments.empty()) alter("UPDATE " + sql::list(assignments, std::identity()) + " WHERE 1");
    drop_columns(old_names_);
  }

  void update_annotations(const Annotations& annotations, const Names& columns) {
    if (columns.empty()) return;
    alter(fmt::format("UPDATE _exact = {} WHERE hasAny(mapKeys(_exact), {})", annotations.exact,
                      sql::texts(columns)));
    if (!step_.after.marks_unknown) return;
    alter(fmt::format("UPDATE _unknown = {} WHERE hasAny(_unknown, {})", annotations.unknown,
                      sql::texts(columns)));
  }

  void add_or_modify(const Field& after, const Field* previous) {
    const Field* const before = step_.before.find(after.number);
    const std::string column = sql::name(after.name) + " " + clickhouse_type(after.type);
    if (before == nullptr) {
      alter(fmt::format("ADD COLUMN IF NOT EXISTS {} {}", column,
                        previous != nullptr ? "AFTER " + sql::name(previous->name) : "FIRST"));
    } else if (before->type.nullable != after.type.nullable) {
      // Replaced versions of a row may still hold NULL.
      alter("MODIFY COLUMN " + column + (after.type.nullable ? "" : " DEFAULT " + default_value(after)));
    }
  }

  void fill_added_columns() {
    Names assignments;
    for (const Field& field : step_.after.columns) {
      if (std::ranges::count(step_.fills, field.number, &AlterStep::Fill::column) == 0) continue;
      assignments.push_back(sql::name(field.name) + " = " + filled_value(field, sql::name(field.name)));
    }
    if (assignments.empty()) return;
    const std::string exact = Annotations().fill(step_).exact;
    if (exact != "_exact") assignments.push_back("_exact = " + exact);
    alter("UPDATE " + sql::list(assignments, std::identity()) + " WHERE 1");
  }

  std::string filled_value(const Field& field, std::string value) const {
    for (const AlterStep::Fill& fill : step_.fills) {
      if (fill.column != field.number) continue;
      const std::string filled = sql::value(field.type, fill.cells);
      value = fill.relations.empty()
                  ? filled
                  : fmt::format("if({}, {}, {})", sql::in_relations(fill.relations), filled, value);
    }
    return value;
  }

  std::string copied_value(const Field& after) const {
    if (after.name == "_exact") return copied_annotations().exact;
    if (after.name == "_unknown") return copied_annotations().unknown;
    if (after.number == 0) return sql::name(after.name);
    const Field* const before = step_.before.find(after.number);
    return filled_value(after, before != nullptr ? converted_value(*before, after) : default_value(after));
  }

  std::string converted_value(const Field& before, const Field& after) const {
    std::string column = sql::name(before.name);
    if (becomes_text(before, after)) {
      return fmt::format("if(mapContains(_exact, {0}), _exact[{0}], toDecimalString({1}, {2}))",
                         sql::text(before.name), column, before.type.scale);
    }
    const auto relabel = std::ranges::find(step_.relabels, after.number, &AlterStep::Relabel::column);
    if (relabel == step_.relabels.end()) return column;
    const auto relabelled = [&](std::string_view label) {
      return fmt::format("if(has({1}, {0}), {2}[indexOf({1}, {0})], {0})", label, sql::texts(relabel->from),
                         sql::texts(relabel->to));
    };
    if (after.type.shape == Shape::kSingle) return relabelled(column);
    return fmt::format("arrayMap(_v -> {}, {})", relabelled("_v"), column);
  }

  Annotations copied_annotations() const {
    Names now_exact;
    for (const Field& before : step_.before.columns) {
      const Field* const after = step_.after.find(before.number);
      if (after != nullptr && becomes_text(before, *after)) now_exact.push_back(before.name);
    }
    Annotations annotations{.exact = Annotations().forget(now_exact).exact};
    return annotations.forget(dropped_).rename(old_names_, new_names_).fill(step_);
  }

  const Target& target_;
  const Entry& entry_;
  const AlterStep& step_;
  const std::string table_;
  Names dropped_, old_names_, new_names_;
  std::vector<Statement> statements_;
};

}  // namespace

std::vector<Statement> alter_statements(const Target& target, const Manifest& manifest, const Entry& entry,
                                        const AlterStep& step) {
  TableAlterer alteration(target, entry, step);
  return alteration.works_in_place() ? alteration.in_place() : alteration.by_copy(manifest);
}

std::string column_names(std::span<const Field> fields) {
  return sql::list(fields, [](const Field& field) { return sql::name(field.name); });
}

}  // namespace walsift
