#include "inspect/txns/ddl_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/type_builder.h"

namespace walsift {
namespace {

using Action = Ddl::Action;

constexpr Oid kToastSchema{99};

std::string_view kind_of(const ClassRow& relation) {
  switch (relation.kind) {
    case 'i':
    case 'I': return "index";
    case 'm': return "materialized view";
    case 'v': return "view";
    case 'S': return "sequence";
    case 'f': return "foreign table";
    case 'c': return "type";
    default: return "table";
  }
}

bool is_index(const ClassRow& relation) { return kind_of(relation) == "index"; }

// Not TOAST, not temporary, and not the stand-in that a rewrite fills.
bool is_reported(const ClassRow& relation) {
  return relation.schema != kToastSchema && relation.persistence != 't' && relation.rewrites == Oid{};
}

bool has_logged_rows(const ClassRow& relation) {
  return relation.persistence == 'p' &&
         (relation.kind == 'r' || relation.kind == 'p' || relation.kind == 'm');
}

}  // namespace

void DdlLog::reset(const Catalog& catalog) {
  encoding_ = find_encoding(catalog.database.encoding);
  commits_.clear();
  drops_.clear();
  redefinitions_.clear();
  rewrites_.clear();
}

void DdlLog::change(const Catalog& catalog, const LoggedCatalogChange& logged) {
  const CatalogChange& change = logged.change;
  const CatalogRow& row = change.row();
  if (std::holds_alternative<ClassRow>(row)) {
    take_relation(catalog, change.before_as<ClassRow>(), change.after_as<ClassRow>(), logged.lsn);
  } else if (std::holds_alternative<AttributeRow>(row)) {
    take_column(catalog, change.before_as<AttributeRow>(), change.after_as<AttributeRow>());
  } else if (std::holds_alternative<NamespaceRow>(row)) {
    take_schema(change.before_as<NamespaceRow>(), change.after_as<NamespaceRow>());
  } else if (std::holds_alternative<TypeRow>(row)) {
    take_type(catalog, change.before_as<TypeRow>(), change.after_as<TypeRow>());
  } else if (std::holds_alternative<EnumRow>(row)) {
    take_label(catalog, change.before_as<EnumRow>(), change.after_as<EnumRow>());
  } else if (const auto* index = std::get_if<IndexRow>(&row)) {
    indexed_[index->index] = index->relation;
    former_tables_[index->index] = tables_of(catalog, index->relation);
  } else if (const auto* link = change.before_as<InheritsRow>()) {
    former_tables_.try_emplace(link->child, tables_of(catalog, link->child));
  }
}

void DdlLog::take_relation(const Catalog& catalog, const ClassRow* before, const ClassRow* after, Lsn lsn) {
  if (before == nullptr && after->rewrites != Oid{}) filling_[after->file_number] = lsn;
  if (!is_reported(before != nullptr ? *before : *after)) return;
  if (before == nullptr) {
    add(Action::kCreate, catalog, *after);
    made_.insert(after->oid);
    return;
  }
  if (after == nullptr) {
    add(Action::kDrop, catalog, *before).loses_data =
        has_logged_rows(*before) && !made_.contains(before->oid);
    return;
  }
  if (before->name != after->name || before->schema != after->schema) {
    const RelationName name = name_of(*after, catalog, *encoding_);
    add(Action::kRename, catalog, *before, "to " + name.qualified()).tables.push_back(name);
  }
  if (before->is_partition != after->is_partition && !is_index(*after)) {
    add(after->is_partition ? Action::kAttach : Action::kDetach, catalog, *after);
  }
  if (before->persistence != after->persistence && !is_index(*after)) {
    add(Action::kAlter, catalog, *after, after->persistence == 'p' ? "set logged" : "set unlogged");
  }
  if (before->file() != after->file()) take_new_file(catalog, *before, *after, lsn);
}

// A rewrite fills the file of a transient table and then swaps the two files. TRUNCATE just takes a new one.
void DdlLog::take_new_file(const Catalog& catalog, const ClassRow& before, const ClassRow& after, Lsn lsn) {
  left_files_.insert(before.file());
  if (const auto filled = filling_.extract(after.file_number)) {
    rewrites_.emplace(after.file_number, Rewrite{filled.mapped(), lsn});
    add(Action::kRewrite, catalog, after);
  } else if (catalog.relation_in(after.file()) != nullptr || left_files_.contains(after.file())) {
    add(Action::kRewrite, catalog, after, "by a swap of files, as in pg_repack");
  } else if (before.tablespace != after.tablespace) {
    add(Action::kAlter, catalog, after, "set tablespace");
  } else if (after.kind == 'r') {
    add(Action::kTruncate, catalog, after).loses_data = has_logged_rows(after) && !made_.contains(after.oid);
  } else {
    add(after.kind == 'S' ? Action::kAlter : Action::kRewrite, catalog, after);
  }
}

void DdlLog::take_column(const Catalog& catalog, const AttributeRow* before, const AttributeRow* after) {
  if (after == nullptr || after->number <= 0) return;
  const auto* relation = catalog.find<ClassRow>(after->relation);
  if (relation == nullptr || !is_reported(*relation) || is_index(*relation)) return;
  const auto alter = [&](std::string detail) -> Ddl& {
    return add(Action::kAlter, catalog, *relation, std::move(detail));
  };
  const std::string name = text(after->name);
  if (before == nullptr) {
    alter("add column " + name);
  } else if (after->dropped && !before->dropped) {
    Ddl& step = alter("drop column " + text(before->name));
    step.drops_column = true;
    step.loses_data = has_logged_rows(*relation);
  } else if (before->name != after->name) {
    alter(fmt::format("rename column {} to {}", text(before->name), name)).redefines = true;
  } else if (before->type != after->type || before->typmod != after->typmod) {
    alter("change the type of column " + name).redefines = before->type != after->type;
  } else if (before->not_null != after->not_null) {
    alter(fmt::format("{} not null on column {}", after->not_null ? "set" : "drop", name));
  }
}

void DdlLog::take_schema(const NamespaceRow* before, const NamespaceRow* after) {
  const std::string name = text((before != nullptr ? before : after)->name);
  if (name.starts_with("pg_")) return;  // for temporary tables
  if (before == nullptr || after == nullptr) {
    steps_.push_back({after != nullptr ? Action::kCreate : Action::kDrop, "schema", name});
  } else if (before->name != after->name) {
    steps_.push_back({Action::kRename, "schema", name, "to " + text(after->name)});
  }
}

// Only enums, domains and ranges: the others come with something else.
void DdlLog::take_type(const Catalog& catalog, const TypeRow* before, const TypeRow* after) {
  const TypeRow& type = before != nullptr ? *before : *after;
  if (type.kind != 'e' && type.kind != 'd' && type.kind != 'r') return;
  const std::string name = type_name(catalog, type);
  if (before == nullptr || after == nullptr) {
    steps_.push_back({.action = after != nullptr ? Action::kCreate : Action::kDrop,
                      .kind = "type",
                      .name = name,
                      .relation = type.oid});
    if (after != nullptr) made_.insert(type.oid);
  } else if (const std::string new_name = type_name(catalog, *after); new_name != name) {
    steps_.push_back({Action::kRename, "type", name, "to " + new_name});
  }
}

void DdlLog::take_label(const Catalog& catalog, const EnumRow* before, const EnumRow* after) {
  const auto* type = after != nullptr ? catalog.find<TypeRow>(after->type) : nullptr;
  if (type == nullptr || (before != nullptr && before->label == after->label)) return;
  steps_.push_back({.action = Action::kAlter,
                    .kind = "type",
                    .name = type_name(catalog, *type),
                    .detail = before == nullptr ? "add value " + text(after->label)
                                                : fmt::format("rename value {} to {}", text(before->label),
                                                              text(after->label)),
                    .relation = type->oid});
}

Ddl& DdlLog::add(Action action, const Catalog& catalog, const ClassRow& relation, std::string detail) {
  const RelationName name = name_of(relation, catalog, *encoding_);
  Ddl step{.action = action,
           .kind = kind_of(relation),
           .name = name.qualified(),
           .detail = std::move(detail),
           .relation = relation.oid};
  const auto* known = catalog.find<ClassRow>(relation.oid);
  if (known != nullptr && known->unproven && action == Action::kAlter) {
    step.name = fmt::format("oid {}", raw(relation.oid));
  } else if (const auto former = former_tables_.find(relation.oid); former != former_tables_.end()) {
    step.tables = former->second;
  } else if (is_index(relation)) {
    indexed_[relation.oid] = catalog.table_of(relation.oid);
    step.tables = tables_of(catalog, indexed_[relation.oid]);
  } else {
    step.tables = ancestors_of(relation, catalog, *encoding_);
    step.tables.insert(step.tables.begin(), name);
  }
  return steps_.emplace_back(std::move(step));
}

std::vector<RelationName> DdlLog::tables_of(const Catalog& catalog, Oid relation) const {
  const auto* row = catalog.find<ClassRow>(relation);
  if (row == nullptr) return {};
  std::vector<RelationName> names = ancestors_of(*row, catalog, *encoding_);
  names.insert(names.begin(), name_of(*row, catalog, *encoding_));
  return names;
}

std::string DdlLog::type_name(const Catalog& catalog, const TypeRow& type) const {
  const auto* schema = catalog.find<NamespaceRow>(type.schema);
  return fmt::format("{}.{}", schema != nullptr ? text(schema->name) : "", text(type.name));
}

std::string DdlLog::text(const std::string& stored) const { return to_utf8(*encoding_, stored); }

// A table's indexes share its fate, and the parts of something new are no alterations.
void DdlLog::drop_implied_steps() {
  std::unordered_set<Oid> replaced, truncated;
  for (const Ddl& step : steps_) {
    if (step.action == Action::kDrop || step.action == Action::kRewrite) replaced.insert(step.relation);
    if (step.action == Action::kTruncate) truncated.insert(step.relation);
  }
  std::erase_if(steps_, [&](const Ddl& step) {
    if (step.action == Action::kAlter && made_.contains(step.relation)) return true;
    const auto found = indexed_.find(step.relation);
    if (found == indexed_.end()) return false;
    const Oid table = found->second;
    return made_.contains(table) || replaced.contains(table) ||
           (step.action == Action::kRewrite && truncated.contains(table));
  });
}

void DdlLog::commit(const Catalog& catalog, const CommittedTransaction& transaction) {
  for (Ddl& step : steps_) {
    if (step.action == Action::kCreate && step.kind == "index")
      step.tables = tables_of(catalog, indexed_[step.relation]);
    if (step.action == Action::kAttach && catalog.find<ClassRow>(step.relation) != nullptr)
      step.tables = tables_of(catalog, step.relation);
    if ((step.action == Action::kAttach || step.action == Action::kDetach) && step.tables.size() > 1)
      step.detail = (step.action == Action::kAttach ? "to " : "from ") + step.tables[1].qualified();
  }
  drop_implied_steps();
  for (const Ddl& step : steps_) {
    if (step.action == Action::kDrop) drops_.emplace(step.relation, transaction.lsn);
    if (step.action == Action::kRename || step.redefines || step.drops_column)
      redefinitions_.emplace(step.relation, transaction.lsn);
  }
  const bool hidden = has_hidden_catalog_changes(transaction);
  if (hidden || !steps_.empty()) commits_[transaction.lsn] = {std::move(steps_), hidden};
  steps_ = {};
  indexed_ = {};
  former_tables_ = {};
  filling_ = {};
  made_ = {};
  left_files_ = {};
}

const DdlLog::Commit* DdlLog::find(Lsn commit) const {
  const auto found = commits_.find(commit);
  return found != commits_.end() ? &found->second : nullptr;
}

std::optional<Lsn> DdlLog::first_after(const Events& events, Oid relation, Lsn commit) {
  const auto next = events.upper_bound({relation, commit});
  return next != events.end() && next->first == relation ? std::optional(next->second) : std::nullopt;
}

bool DdlLog::is_rewriting(Oid file_number, Lsn lsn) const {
  const auto [first, last] = rewrites_.equal_range(file_number);
  return std::any_of(first, last,
                     [&](const auto& entry) { return entry.second.begin < lsn && lsn < entry.second.end; });
}

bool DdlLog::concerns(const TablePattern& pattern) const {
  return std::ranges::any_of(commits_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.ddl,
                               [&](const Ddl& step) { return matches_any(pattern, step.tables); });
  });
}

}  // namespace walsift
