#include "sink/clickhouse/alter.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/option_names.h"
#include "sink/clickhouse/former_names.h"
#include "sink/clickhouse/past.h"
#include "sink/clickhouse/sql.h"
#include "sink/columnar/native.h"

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

  // The text of a time says whether it has a zone.
  Annotations& rezone(const Names& to_utc, const Names& to_local) {
    if (to_utc.empty() && to_local.empty()) return *this;
    exact = fmt::format(
        R"(mapApply((_k, _v) -> (_k, multiIf(has({}, _k), replaceRegexpOne(_v, '(:[0-9.]+)( BC)?$', '\\1+00\\2'), )"
        R"(has({}, _k), replaceOne(_v, '+00', ''), _v)), {}))",
        sql::texts(to_utc), sql::texts(to_local), exact);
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

bool is_designed(const Field& field) {
  return !field.stored_as.empty() || field.low_cardinality || !field.codec.empty() || !field.hash.empty();
}

bool changes_design(const AlterStep& step) {
  const TableDefinition before = TableDefinition::plain(step.before, ""),
                        after = TableDefinition::plain(step.after, "");
  if (before.designed != after.designed || before.clauses != after.clauses) return true;
  return std::ranges::any_of(step.after.columns, [&](const Field& now) {
    const Field* const then = step.before.find(now.number);
    return then != nullptr && *then != now && (is_designed(*then) || is_designed(now));
  });
}

// To ALTER, `x.y` is a part of `x`: it goes when `x` is dropped.
bool looks_nested(const Layout& layout) {
  return std::ranges::any_of(layout.columns,
                             [](const Field& field) { return field.name.find('.') != std::string::npos; });
}

class TableAlterer {
 public:
  TableAlterer(const StepContext& context, const AlterStep& step)
      : context_(context), step_(step), name_(context.table()), table_(context.target.table(name_)) {
    for (const Field& before : step.before.columns) {
      const Field* const after = step.after.find(before.number);
      if (after == nullptr) {
        dropped_.push_back(before.name);
        continue;
      }
      if (is_timestamp(before.type.scalar) && before.type.scalar != after->type.scalar)
        (after->type.scalar == Scalar::kTimestampTz ? to_utc_ : to_local_).push_back(after->name);
      if (step.before.design.mode != Mode::kCurrent && before.type.nullable && !after->type.nullable)
        had_nulls_.push_back(before.name);
      if (after->name == before.name) continue;
      old_names_.push_back(before.name);
      new_names_.push_back(after->name);
    }
  }

  StepPlan plan() {
    if (context_.begun && works_in_place()) return {.counted = in_place()};
    TableDefinition wanted = TableDefinition::plain(step_.after, context_.owner());
    TableDefinition live = context_.find(name_).value_or(TableDefinition::plain(step_.before, wanted.owner));
    live.number_columns(step_.before);
    live.owner = wanted.owner;
    Replacement move(context_);
    // Only the first release counted a rebuild's statements, and its spare had a shorter name.
    if (context_.begun) move.drop(fmt::format("{}{}", kSparePrefix, raw(context_.entry.oid)));
    wanted.stamp = context_.stamp("Altered by");
    if (live.stamp == context_.stamp("Rebuilt by")) {
      if (const auto old = context_.find(move.spare())) retire(*old, move);
    } else if (live.stamp == wanted.stamp ||
               (works_in_place() && live.designed == wanted.designed && !touches_additions(live) &&
                former_names(context_, live, wanted).empty())) {
      move.write_note(name_, wanted);
      return {move.take(), in_place()};
    } else {
      rebuild(wanted, live, move);
    }
    return {.observed = move.take()};
  }

 private:
  bool works_in_place() const {
    if (!step_.relabels.empty() || key_changes() || !had_nulls_.empty() || changes_design(step_))
      return false;
    if (looks_nested(step_.before) || looks_nested(step_.after)) return false;
    if (std::ranges::find_first_of(new_names_, old_names_) != new_names_.end()) return false;
    return std::ranges::all_of(step_.before.columns, [&](const Field& before) {
      const Field* const after = step_.after.find(before.number);
      if (after == nullptr) return true;
      if (!same_but_for_null(before.type, after->type)) return false;
      return !step_.before.is_identity(before) ||
             (before.name == after->name && before.type.nullable == after->type.nullable);
    });
  }

  bool touches_additions(const TableDefinition& live) const {
    std::set<std::string> touched(dropped_.begin(), dropped_.end());
    for (const Field& after : step_.after.columns) {
      const Field* const before = step_.before.find(after.number);
      const TableDefinition::Column* const namesake = live.find(after.name);
      if (namesake != nullptr && namesake->number != after.number && has_additions(*namesake)) return true;
      if (before == nullptr || (before->name == after.name && before->type.nullable == after.type.nullable))
        continue;
      const TableDefinition::Column* const column = live.find(before->name);
      if (column != nullptr && has_additions(*column)) return true;
      touched.insert(before->name);
    }
    return additions_read(live, touched);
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
    if (const std::string exact = Annotations().rezone(to_utc_, to_local_).exact; exact != "_exact")
      alter(fmt::format("UPDATE _exact = {} WHERE notEmpty(_exact)", exact));
    return std::move(statements_);
  }

  // A draft takes the additions from the table that the user sees, and can mend.
  void rebuild(const TableDefinition& wanted, const TableDefinition& live, Replacement& move) const {
    const std::string& seen = context_.entry.table;
    TableDefinition result =
        with_additions(wanted, name_ == seen ? live : context_.find(seen).value_or(live), context_.warn);
    result.stamp = context_.stamp("Rebuilt by");
    if (name_ == seen)
      std::ranges::move(former_names(context_, live, result), std::back_inserter(result.columns));
    // Rows that expire at once would look as if the new key had merged them.
    const auto ttl = result.clauses.extract(key_changes() ? "TTL" : "");
    move.create(move.spare(), result);

    Names columns, values;
    for (const Field& field : step_.after.all_fields()) {
      columns.push_back(field.name);
      values.push_back(copied_value(field));
    }
    for (const std::string& name : stored_additions(result)) {
      if (live.find(name) == nullptr) continue;
      columns.push_back(name);
      values.push_back(sql::name(name));
    }
    const std::string rows =
        keeps_past(live) && !carries_past() ? current_rows(context_.target, name_, live) : table_ + " FINAL";
    move.add_all(context_.target.catch_up(name_));
    move.add({copy_statement(context_.target, move.spare(), columns, values, rows)});

    const std::string spare = context_.target.table(move.spare());
    if (key_changes()) {
      move.add(guard(
          fmt::format("(SELECT count() FROM {} FINAL) < (SELECT count() FROM {})", spare, rows), "",
          "the table's new key would merge some of its rows",
          worded("Begin a new export with <initial-load>, and with <as-string> for the key's columns.")));
    }
    if (ttl) move.add({fmt::format("ALTER TABLE {} MODIFY TTL {}", spare, ttl.mapped())});
    move.require_unchanged(name_, live);
    move.exchange(move.spare(), name_, result);
    retire(live, move);
  }

  bool carries_past() const { return !key_changes() && step_.before.design.mode == step_.after.design.mode; }
  void retire(const TableDefinition& old, Replacement& move) const {
    retire_replaced(context_, move.spare(), old, carries_past() || name_ != context_.entry.table, move);
  }

  bool key_changes() const { return key_numbers(step_.before) != key_numbers(step_.after); }

  // Replicas pass an ALTER on by themselves.
  void alter(std::string_view action) {
    if (!action.empty()) statements_.push_back({fmt::format("ALTER TABLE {} {}", table_, action)});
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
      alter("MODIFY COLUMN " + column + (after.type.nullable ? "" : " DEFAULT " + blank_value(after)));
    }
  }

  void fill_added_columns() {
    Names assignments;
    for (const Field& field : step_.after.columns) {
      if (std::ranges::count(step_.fills, field.number, &AlterStep::Fill::column) == 0) continue;
      assignments.push_back(fmt::format("{} = if(_is_deleted, {}, {})", sql::name(field.name),
                                        blank_value(field), filled_value(field, sql::name(field.name))));
    }
    if (assignments.empty()) return;
    const std::string exact = Annotations().fill(step_).exact;
    if (exact != "_exact") assignments.push_back(fmt::format("_exact = if(_is_deleted, _exact, {})", exact));
    alter("UPDATE " + sql::list(assignments, std::identity()) + " WHERE 1");
  }

  std::string filled_value(const Field& field, std::string value) const {
    for (const AlterStep::Fill& fill : step_.fills) {
      if (fill.column != field.number) continue;
      std::string filled = sql::value(field.type, fill.cells);
      if (!field.stored_as.empty()) filled = fmt::format("CAST({}, {})", filled, sql::text(field.stored_as));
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
    Annotations annotations{.exact = exact_with_nulls(Annotations().forget(now_exact).exact, had_nulls_)};
    return annotations.forget(dropped_).rename(old_names_, new_names_).rezone(to_utc_, to_local_).fill(step_);
  }

  const StepContext& context_;
  const AlterStep& step_;
  const std::string name_, table_;
  Names dropped_, old_names_, new_names_, to_utc_, to_local_, had_nulls_;
  std::vector<Statement> statements_;
};

}  // namespace

StepPlan plan_alter(const StepContext& context, const AlterStep& step) {
  return TableAlterer(context, step).plan();
}

}  // namespace walsift
