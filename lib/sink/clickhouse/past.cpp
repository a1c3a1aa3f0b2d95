#include "sink/clickhouse/past.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

using StoredColumn = TableDefinition::Column;

struct BareType {
  std::string name;
  bool is_array = false, nullable = false;
};

BareType bare_type_of(const StoredColumn& column) {
  BareType type{without_low_cardinality(column.type)};
  const auto unwrap = [&](std::string_view wrapper) {
    if (!type.name.starts_with(wrapper)) return false;
    type.name = type.name.substr(wrapper.size(), type.name.size() - wrapper.size() - 1);
    return true;
  };
  type.is_array = unwrap("Array(");
  type.nullable = unwrap("Nullable(");
  return type;
}

// How many digits it has before and after the point.
std::optional<std::pair<int, int>> digits_of(const std::string& type) {
  constexpr auto kIntegers = std::to_array<std::pair<std::string_view, int>>(
      {{"Int8", 3}, {"Int16", 5}, {"Int32", 10}, {"Int64", 19}});
  for (const auto& [name, digits] : kIntegers) {
    if (type == name) return std::pair(digits, 0);
  }
  if (!type.starts_with("Decimal(")) return std::nullopt;
  const int scale = std::stoi(type.substr(type.find(',') + 1));
  return std::pair(std::stoi(type.substr(type.find('(') + 1)) - scale, scale);
}

bool holds_all_of(const StoredColumn& next, const StoredColumn& old) {
  const BareType from = bare_type_of(old), to = bare_type_of(next);
  if (from.is_array != to.is_array || (from.is_array && from.nullable && !to.nullable)) return false;
  if (from.name == to.name || (from.name == "Float32" && to.name == "Float64")) return true;
  const auto before = digits_of(from.name), after = digits_of(to.name);
  if (to.name == "String") return before || from.name == "UUID" || from.name == "Bool";
  const int room = to.name.starts_with("Int") ? 1 : 0;  // an integer holds only some numbers of its length
  return before && after && before->first + room <= after->first && before->second <= after->second;
}

const StoredColumn* earlier_column(const TableDefinition& old, const StoredColumn& column) {
  if (column.origin != TableDefinition::Origin::kSource) return old.find(column.name);
  const auto found = std::ranges::find(old.columns, column.number, &StoredColumn::number);
  return found == old.columns.end() ? nullptr : &*found;
}

std::string converted(const StoredColumn& old, const StoredColumn& next) {
  const std::string name = sql::name(old.name), type = sql::text(next.type);
  if (old.type == next.type) return sql::name(old.name);
  if (!bare_type_of(old).nullable || bare_type_of(next).nullable)
    return fmt::format("CAST({}, {})", name, type);
  return fmt::format("if(isNull({0}), defaultValueOfTypeName({1}), CAST(assumeNotNull({0}), {1}))", name,
                     type);
}

// The columns of an INSERT into one table, and their values from the rows of another.
struct RowTransfer {
  std::vector<std::string> columns, values;

  RowTransfer(const TableDefinition& from, const TableDefinition& to) {
    const std::vector<std::string> stored = stored_additions(to);
    std::vector<std::string> old_names, new_names, nulls;
    for (const StoredColumn& column : to.columns) {
      const StoredColumn* const old = earlier_column(from, column);
      const bool is_users = column.origin == TableDefinition::Origin::kUser;
      if (old == nullptr ||
          (is_users ? std::ranges::count(stored, column.name) == 0 : is_computed(column.name)))
        continue;
      columns.push_back(column.name);
      values.push_back(converted(*old, column));
      if (column.origin != TableDefinition::Origin::kSource) continue;
      old_names.push_back(old->name);
      new_names.push_back(column.name);
      if (bare_type_of(*old).nullable && !bare_type_of(column).nullable) nulls.push_back(old->name);
    }
    if (&from == &to || old_names.empty()) return;
    const std::string olds = sql::texts(old_names);
    const std::string renamed = fmt::format("transform(_k, {}, {}, _k)", olds, sql::texts(new_names));
    set("_exact", fmt::format("mapApply((_k, _v) -> ({}, _v), mapFilter((_k, _v) -> has({}, _k), {}))",
                              renamed, olds, exact_with_nulls("_exact", nulls)));
    set("_unknown",
        fmt::format("arrayMap(_k -> {}, arrayFilter(_k -> has({}, _k), _unknown))", renamed, olds));
  }

  void set(std::string_view column, std::string value) {
    const auto found = std::ranges::find(columns, column);
    if (found != columns.end()) values[static_cast<std::size_t>(found - columns.begin())] = std::move(value);
  }

  // Each row gets the next version that no change has. The WAL does not date a step, so it has today's time.
  void delete_at(Lsn commit) {
    set("_lsn", fmt::format("greatest(_lsn, toUInt64({}))", commit.value));
    set("_seq", fmt::format("if(_lsn >= {}, _seq + 1, 0)", commit.value));
    set("_xid", "0");
    set("_commit_ts", "now64(6)");
    set("_op", "'delete'");
    set("_is_deleted", "true");
  }
};

std::string identity_of(const TableDefinition& table) {
  return sql::list(source_key(table), [](const auto* column) { return sql::name(column->name); }) + ", _rel";
}

bool has_no_key(const TableDefinition& table) { return source_key(table).front()->name == "_tid"; }

// A deleted row must leave its address to the next row that comes there.
void insert_as_deleted(const std::string& to, const TableDefinition& table, RowTransfer transfer,
                       const std::string& rows, Lsn commit, const Target& target, Replacement& plan) {
  transfer.delete_at(commit);
  const auto insert = [&] {
    plan.add({copy_statement(target, to, transfer.columns, transfer.values, rows)});
  };
  if (mode_of(table) != Mode::kKeepDeleted || !has_no_key(table)) return insert();
  transfer.set("_tid", "bitOr(bitShiftLeft(toUInt64(3), 62), cityHash64(_tid, _lsn, _seq))");
  insert();
  transfer.set("_tid", "_tid");
  transfer.set("_op", "'marker'");
  insert();
}

// The identity that a row of `live` has in `draft`.
std::string carried_identity(const TableDefinition& live, const TableDefinition& draft) {
  const auto value = [&](const auto* column) { return converted(*earlier_column(live, *column), *column); };
  return sql::list(source_key(draft), value) + ", _rel";
}

// The rows of the old table from no later than the draft's last change. After a load from an older backup
// there are later ones, which the next entries bring again: passed on, they would be deleted too soon, and at
// a version that outranks them. A step may have ended the refill in the middle of a transaction.
std::string not_after_draft(const StepContext& context) {
  const Entry& last = context.entry;
  const bool is_cut = std::ranges::any_of(context.manifest.entries, [&](const Entry& next) {
    return next.number > last.number && next.oid == last.oid && next.lsn == last.lsn;
  });
  if (!is_cut || last.batch() == nullptr) return fmt::format("_lsn <= {}", last.lsn.value);
  return fmt::format("(_lsn < {0} OR _lsn = {0} AND _seq <= (SELECT max(_seq) FROM {1} WHERE _lsn = {0}))",
                     last.lsn.value, context.target.table(context.draft()));
}

// The rows of the old table that would not overrule the draft's last word on their key, as those may that
// were written since the backup under another row filter. A load's rows have the `_lsn` of the last commit
// that they cover, and rank below its changes. Those changes agree with them, unless they end in a deletion.
std::string not_over_draft(const StepContext& context, const TableDefinition& live,
                           const TableDefinition& draft) {
  const std::string carried = carried_identity(live, draft), filled = context.target.table(context.draft());
  const std::string recent = fmt::format("{} WHERE _lsn >= (SELECT min(_lsn) FROM {} WHERE NOT _is_deleted)",
                                         context.target.table(context.entry.table), filled);
  const std::string old_rows = fmt::format(
      "SELECT ({}) AS _walsift_key, _version, _lsn, _xid, _is_deleted, "
      "argMax(_is_deleted, _version) OVER (PARTITION BY _walsift_key) AS _walsift_was_gone FROM {}",
      carried, recent);
  const std::string last_words = fmt::format(
      "SELECT ({0}) AS _walsift_key, max(_version) AS _walsift_last, "
      "argMax(_is_deleted, _version) AS _walsift_is_gone, "
      "if(max(_lsn) = maxIf(_lsn, _xid = 0 AND NOT _is_deleted), max(_lsn), 0) AS _walsift_loaded_at "
      "FROM {1} WHERE ({0}) IN (SELECT {2} FROM {3}) GROUP BY _walsift_key",
      identity_of(draft), filled, carried, recent);
  return fmt::format(
      "(({}), _version) NOT IN (SELECT _walsift_key, _version "
      "FROM ({}) AS _walsift_old INNER JOIN ({}) AS _walsift_new USING (_walsift_key) "
      "WHERE _version >= _walsift_last AND NOT (_is_deleted AND _walsift_is_gone) "
      "AND NOT (_lsn = _walsift_loaded_at AND _xid != 0 AND NOT _walsift_was_gone))",
      carried, old_rows, last_words);
}

}  // namespace

std::string current_rows(const Target& target, const std::string& name, const TableDefinition& table,
                         std::string_view condition) {
  std::vector<std::string> columns;
  for (const StoredColumn& column : table.columns) {
    if (!column.clauses.contains("EPHEMERAL")) columns.push_back(sql::name(column.name));
  }
  const std::string rows = fmt::format("SELECT {} FROM {}", fmt::join(columns, ", "), target.table(name));
  if (mode_of(table) != Mode::kHistory)
    return fmt::format("({} FINAL WHERE NOT _is_deleted AND {})", rows, condition);
  // Of two rows with one version, FINAL takes the one that a merge will leave.
  return fmt::format(
      "(SELECT * FROM ({} FINAL WHERE {} ORDER BY _version DESC LIMIT 1 BY {}) WHERE NOT _is_deleted)", rows,
      condition, identity_of(table));
}

void delete_current_rows(const StepContext& context, const TableDefinition& table,
                         std::span<const Oid> relations, Replacement& plan) {
  const std::string name = context.table();
  plan.add_all(context.target.catch_up(name));
  insert_as_deleted(name, table, RowTransfer(table, table),
                    current_rows(context.target, name, table, sql::in_relations(relations)),
                    context.entry.lsn, context.target, plan);
}

bool can_take_past(const Target& target, const TableDefinition& old, const TableDefinition& next) {
  if (target.shard.count > 1 && !keeps_shards(old, next)) return false;
  if (old.owner != next.owner || mode_of(old) != mode_of(next) ||
      !std::ranges::equal(source_key(old), source_key(next), {}, &StoredColumn::number,
                          &StoredColumn::number))
    return false;
  return std::ranges::all_of(next.columns, [&](const StoredColumn& column) {
    const StoredColumn* const earlier = earlier_column(old, column);
    return earlier == nullptr ||
           (hash_of(old, *earlier) == hash_of(next, column) && holds_all_of(column, *earlier));
  });
}

// The deleted rows go first: they are those whose keys the draft lacks, which the past would hide. With no
// key, only a TRUNCATE shows that rows went, and did not just move.
void pass_past_on(const StepContext& context, const TableDefinition& live, const TableDefinition& draft,
                  Replacement& plan) {
  if (!keeps_past(live) || !can_take_past(context.target, live, draft)) return;
  const Target& target = context.target;
  const Entry& entry = context.entry;
  const std::string filled = target.table(context.draft());
  for (const std::string& name : {entry.table, context.draft()}) {
    plan.add_all(target.catch_up(name));
  }
  const RowTransfer transfer(live, draft);
  const bool is_truncate = entry.refill_lsn != Lsn{};  // which never goes back in time
  const Lsn commit = is_truncate ? entry.refill_lsn : entry.lsn;
  const std::string until = is_truncate ? "1" : not_after_draft(context);
  const std::string rows = current_rows(target, entry.table, live, until);
  const bool is_history = mode_of(live) == Mode::kHistory;
  if (is_history || !has_no_key(live)) {
    insert_as_deleted(context.draft(), draft, transfer,
                      fmt::format("{} WHERE ({}) NOT IN (SELECT {} FROM {}) SETTINGS transform_null_in = 1",
                                  rows, carried_identity(live, draft), identity_of(draft), filled),
                      commit, target, plan);
  } else if (is_truncate) {
    insert_as_deleted(
        context.draft(), draft, transfer,
        fmt::format("{0} WHERE _rel NOT IN (SELECT _rel FROM {1} WHERE _op = 'reload' OR _lsn < {2})", rows,
                    filled, commit.value),
        commit, target, plan);
  }
  const std::string past = is_truncate ? until : until + " AND " + not_over_draft(context, live, draft);
  const auto copy = [&](std::string_view which) {
    plan.add({copy_statement(target, context.draft(), transfer.columns, transfer.values,
                             fmt::format("{} {} AND {}", target.table(entry.table), which, past))});
  };
  // In this order, so that what an interrupted attempt has copied is never taken for the draft's last word.
  copy(is_history ? "WHERE _is_deleted" : "FINAL WHERE _is_deleted");
  if (is_history) copy("WHERE NOT _is_deleted");
}

void retire_replaced(const StepContext& context, const std::string& name, const TableDefinition& old,
                     bool past_is_passed_on, Replacement& plan) {
  if (!keeps_past(old) || past_is_passed_on) return plan.drop(name);
  const std::string kept =
      fmt::format("{}__until_{:X}_{}", context.entry.table, context.entry.lsn.value, context.entry.number);
  context.warn(fmt::format("the table that takes its place cannot hold its past, which stays in {}",
                           context.target.table(kept)));
  plan.add(context.target.rename(name, kept));
}

std::string exact_with_nulls(std::string exact, const std::vector<std::string>& columns) {
  for (const std::string& column : columns) {
    exact = fmt::format("mapUpdate(mapFilter((_k, _v) -> isNull({}), map({}, 'NULL')), {})",
                        sql::name(column), sql::text(column), exact);
  }
  return exact;
}

}  // namespace walsift
