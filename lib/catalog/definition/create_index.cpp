#include "catalog/definition/create_index.h"

#include <fmt/format.h>

#include <algorithm>

#include "catalog/definition/add_constraint.h"
#include "catalog/definition/create_type.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

constexpr Oid kTextType{25}, kVarcharType{1043};
constexpr std::int16_t kDescending = 1, kNullsFirst = 2;  // bits of indoption

// True only where the server is sure to choose it by itself.
bool is_implied_class(Draft& draft, Oid operator_class, const DraftColumn& column) {
  const SystemRow& row = draft.catalogs.get("pg_opclass", operator_class);
  const Oid type = column.row.oid("atttypid"), indexed = row.oid("opcintype");
  return is_built_in(operator_class) && row.flag("opcdefault") &&
         (indexed == type || (indexed == kTextType && type == kVarcharType));
}

class IndexWriter {
 public:
  IndexWriter(Draft& draft, const DraftTable& table, const SystemRow& index)
      : draft_(draft),
        table_(table),
        index_(index),
        object_{catalog_oid::kRelation, index.oid("indexrelid")},
        relation_(draft.catalogs.get("pg_class", object_.oid)),
        columns_(columns_of(draft.catalogs, object_.oid)),
        name_(draft.name_of(object_)),
        keys_(index.numbers("indkey")) {
    const auto key_count = std::min(keys_.size(), static_cast<std::size_t>(index.number("indnkeyatts")));
    included_.assign(keys_.begin() + static_cast<std::ptrdiff_t>(key_count), keys_.end());
    keys_.resize(key_count);
    for (const SystemRow& row : draft.catalogs.where("pg_constraint", "conrelid", table.oid())) {
      if (row.oid("conindid") == object_.oid && row.letter("contype") != 'f') constraint_ = &row;
    }
  }

  void write() {
    const std::string what = fmt::format("the {} {} of {}", constraint_ != nullptr ? "constraint" : "index",
                                         quoted_name(relation_.text("relname")), table_.label);
    // That of a partitioned table is not valid while a partition lacks its own.
    if (!index_.flag("indisvalid") && table_.row.letter("relkind") != 'p')
      return draft_.note(what + " is left out: it was not valid");
    Spelling statements = draft_.spell(&table_, [&](Uses& uses) {
      return (constraint_ != nullptr ? add_constraint(uses) : create(uses)) + ";\n";
    });
    if (statements.is_usable()) {
      statements.sql += attach_partitions() + marks();
      draft_.made_indexes[object_.oid] = statements.fate;
    }
    draft_.add(Draft::Section::kIndexes, what, statements);
  }

 private:
  std::string create(Uses& uses) const {
    std::string sql = fmt::format("CREATE {}INDEX {} ON {}{} ", index_.flag("indisunique") ? "UNIQUE " : "",
                                  name_sql(name_.name), table_.is_partitioned ? "ONLY " : "", table_.name);
    sql += method(uses) + list_sql(elements(uses)) + included(uses);
    return sql + nulls() + options() + predicate(uses);
  }

  std::string add_constraint(Uses& uses) const {
    std::string sql =
        fmt::format("ALTER TABLE ONLY {} ADD CONSTRAINT {} ", table_.name, name_sql(name_.name));
    std::vector<std::string> items;
    if (constraint_->letter("contype") == 'x') {
      items = elements(uses);
      const std::vector<Oid> operators = constraint_->oids("conexclop");
      for (std::size_t i = 0; i < std::min(items.size(), operators.size()); ++i)
        items[i] += " WITH " + draft_.speller.operator_name(operators[i], uses);
      sql += "EXCLUDE " + method(uses);
    } else {
      items = table_.column_names(keys_, uses);
      if (has_period(*constraint_) && !items.empty()) items.back() += " WITHOUT OVERLAPS";
      for (const Oid oid : index_.oids("indclass")) operator_class_sql(draft_, oid, uses);
      sql += constraint_->letter("contype") == 'p' ? "PRIMARY KEY " : "UNIQUE" + nulls() + ' ';
    }
    sql += list_sql(items) + included(uses);
    return sql + options() + predicate(uses) + deferral_sql(*constraint_);
  }

  std::string method(Uses& uses) const {
    const ObjectAddress method{catalog_oid::kAccessMethod, relation_.oid("relam")};
    uses.objects.insert(method);
    return fmt::format("USING {} ", name_sql(draft_.name_of(method).name));
  }

  std::vector<std::string> elements(Uses& uses) const {
    StoredKey key{keys_, index_.stored("indexprs"), index_.oids("indcollation"), index_.oids("indclass")};
    for (const SystemRow& column : columns_) key.class_options.push_back(column.texts("attoptions"));
    std::vector<std::string> items = key_elements(draft_, table_, key, uses);
    const std::vector<std::int16_t> orders = index_.numbers("indoption");
    for (std::size_t i = 0; i < std::min(items.size(), orders.size()); ++i) {
      const bool descends = (orders[i] & kDescending) != 0, has_nulls_first = (orders[i] & kNullsFirst) != 0;
      if (descends) items[i] += " DESC";
      if (has_nulls_first != descends) items[i] += has_nulls_first ? " NULLS FIRST" : " NULLS LAST";
    }
    return items;
  }

  std::string included(Uses& uses) const {
    return included_.empty() ? "" : " INCLUDE " + list_sql(table_.column_names(included_, uses));
  }

  std::string nulls() const {
    return index_.has("indnullsnotdistinct") && index_.flag("indnullsnotdistinct") ? " NULLS NOT DISTINCT"
                                                                                   : "";
  }

  std::string options() const {
    std::vector<std::string> items;
    add_options(items, relation_.texts("reloptions"));
    return items.empty() ? "" : " WITH " + list_sql(items);
  }

  std::string predicate(Uses& uses) const {
    if (!index_.has("indpred")) return {};
    return fmt::format(" WHERE ({})",
                       draft_.speller.expression(index_.stored("indpred"), table_.oid(), uses));
  }

  std::string attach_partitions() const {
    std::string sql;
    for (const Oid child : children_of(draft_.catalogs, object_.oid)) {
      if (!draft_.made_indexes.contains(child)) continue;
      const Oid partition = draft_.catalogs.get("pg_index", child, "indexrelid").oid("indrelid");
      if (draft_.table(partition)->link != DraftTable::Link::kPartition) continue;
      sql += fmt::format("ALTER INDEX {} ATTACH PARTITION {};\n", name_sql(name_),
                         name_sql(draft_.name_of({catalog_oid::kRelation, child})));
    }
    return sql;
  }

  std::string marks() const {
    const std::string own = name_sql(name_.name);
    std::string sql = draft_.comment(object_, "INDEX " + name_sql(name_));
    if (constraint_ != nullptr) {
      sql += draft_.comment({catalog_oid::kConstraint, constraint_->oid()},
                            fmt::format("CONSTRAINT {} ON {}", own, table_.name));
    }
    if (index_.flag("indisclustered"))
      sql += fmt::format("ALTER TABLE {} CLUSTER ON {};\n", table_.name, own);
    if (index_.flag("indisreplident") && table_.row.letter("relreplident") == 'i')
      sql += fmt::format("ALTER TABLE ONLY {} REPLICA IDENTITY USING INDEX {};\n", table_.name, own);
    for (const SystemRow& column : columns_) {
      if (!column.has("attstattarget") || column.number("attstattarget") < 0) continue;
      sql += fmt::format("ALTER INDEX {} ALTER COLUMN {} SET STATISTICS {};\n", name_sql(name_),
                         column.number("attnum"), column.number("attstattarget"));
    }
    return sql;
  }

  Draft& draft_;
  const DraftTable& table_;
  const SystemRow& index_;
  ObjectAddress object_;
  const SystemRow& relation_;
  std::vector<SystemRow> columns_;  // the index's own
  ObjectName name_;
  std::vector<std::int16_t> keys_, included_;
  const SystemRow* constraint_ = nullptr;
};

std::string statistics_sql(Draft& draft, const DraftTable& table, const SystemRow& row, Uses& uses) {
  const ObjectAddress object{catalog_oid::kStatistics, row.oid()};
  const std::string name = name_sql(draft.name_of(object));
  std::vector<std::string> items = table.column_names(row.numbers("stxkeys"), uses);
  if (row.has("stxexprs")) {
    for (const std::string& expression : draft.speller.expressions(row.stored("stxexprs"), table.oid(), uses))
      items.push_back('(' + expression + ')');
  }
  std::vector<std::string> kinds;
  for (const char kind : row.letters("stxkind")) {
    if (kind != 'e') kinds.emplace_back(kind == 'd' ? "ndistinct" : kind == 'f' ? "dependencies" : "mcv");
  }
  std::string sql =
      fmt::format("CREATE STATISTICS {} {}ON {} FROM {};\n", name,
                  items.size() > 1 ? list_sql(kinds) + ' ' : "", fmt::join(items, ", "), table.name);
  if (row.has("stxstattarget") && row.number("stxstattarget") >= 0)
    sql += fmt::format("ALTER STATISTICS {} SET STATISTICS {};\n", name, row.number("stxstattarget"));
  return sql + draft.comment(object, "STATISTICS " + name);
}

}  // namespace

std::vector<std::string> key_elements(Draft& draft, const DraftTable& table, const StoredKey& key,
                                      Uses& uses) {
  std::vector<std::string> expressions;
  if (!key.expressions.empty()) expressions = draft.speller.expressions(key.expressions, table.oid(), uses);
  const std::size_t count = key.columns.size();
  if (key.operator_classes.size() != count || key.collations.size() != count ||
      expressions.size() != static_cast<std::size_t>(std::ranges::count(key.columns, 0)))
    throw Unspellable("the parts of its stored key do not fit together");
  std::vector<std::string> elements;
  auto expression = expressions.begin();
  for (std::size_t i = 0; i < count; ++i) {
    const DraftColumn* const column = table.column(key.columns[i]);
    std::string sql =
        key.columns[i] == 0 ? '(' + *expression++ + ')' : table.column_names({key.columns[i]}, uses).front();
    if (key.collations[i] != Oid{} &&
        (column == nullptr || key.collations[i] != column->row.oid("attcollation")))
      sql += " COLLATE " + draft.speller.collation(key.collations[i], uses);
    std::vector<std::string> options;
    if (i < key.class_options.size()) add_options(options, key.class_options[i]);
    if (column == nullptr || !options.empty() || !is_implied_class(draft, key.operator_classes[i], *column))
      sql += ' ' + operator_class_sql(draft, key.operator_classes[i], uses);
    elements.push_back(options.empty() ? sql : sql + ' ' + list_sql(options));
  }
  return elements;
}

void create_indexes(Draft& draft, const DraftTable& table) {
  std::vector<SystemRow> indexes = draft.catalogs.where("pg_index", "indrelid", table.oid());
  std::ranges::sort(indexes, {}, [](const SystemRow& row) { return row.oid("indexrelid"); });
  for (const SystemRow& index : indexes) IndexWriter(draft, table, index).write();
}

void create_statistics(Draft& draft, const DraftTable& table) {
  for (const SystemRow& row :
       sorted_by(draft.catalogs.where("pg_statistic_ext", "stxrelid", table.oid()), "stxname")) {
    const ObjectAddress object{catalog_oid::kStatistics, row.oid()};
    const Spelling statements =
        draft.spell(&table, [&](Uses& uses) { return statistics_sql(draft, table, row, uses); });
    if (statements.is_usable()) draft.require_schema(draft.name_of(object).schema);
    draft.add(Draft::Section::kIndexes, object_label(draft.catalogs, object), statements);
  }
}

}  // namespace walsift
