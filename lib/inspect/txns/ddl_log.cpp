#include "inspect/txns/ddl_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/type_builder.h"

namespace walsift {
namespace {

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

// ALTER COLUMN TYPE with the same type and a USING clause writes the column's row again as it was. Every
// rewrite clears the columns' stored defaults, which is no sign of one.
bool may_be_retyping(const AttributeRow& before, const AttributeRow& after) {
  if (after.dropped) return false;
  return before.type != after.type || before.typmod != after.typmod ||
         (before.name == after.name && before.not_null == after.not_null &&
          before.missing.form == after.missing.form);
}

}  // namespace

void DdlLog::read(Catalog catalog, const CatalogHistory& history, Lsn start) {
  encoding_ = find_encoding(catalog.database.encoding);
  history.commits.for_each(start, [&](const CatalogCommit& commit) {
    for (const LoggedCatalogChange& logged : commit.changes) {
      take_change(catalog, logged);
      catalog.apply(logged.change);
    }
    take_commit(catalog, commit);
  });
}

void DdlLog::take_change(const Catalog& catalog, const LoggedCatalogChange& logged) {
  const CatalogChange& change = logged.change;
  const CatalogRow& row = change.row();
  if (std::holds_alternative<ClassRow>(row)) {
    take_relation(catalog, logged);
  } else if (std::holds_alternative<AttributeRow>(row)) {
    classifier_.take(catalog, change, logged.lsn);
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

void DdlLog::take_relation(const Catalog& catalog, const LoggedCatalogChange& logged) {
  const auto* const before = logged.change.before_as<ClassRow>();
  const auto* const after = logged.change.after_as<ClassRow>();
  const std::optional<NewFile> new_file = classifier_.take(catalog, logged.change, logged.lsn);
  if (!is_reported(before != nullptr ? *before : *after)) return;
  if (before == nullptr) {
    add(DdlAction::kCreate, catalog, *after);
    made_.insert(after->oid);
    return;
  }
  if (after == nullptr) {
    add(DdlAction::kDrop, catalog, *before).loses_data =
        has_logged_rows(*before) && !made_.contains(before->oid);
    return;
  }
  if (before->name != after->name || before->schema != after->schema) {
    const RelationName name = name_of(*after, catalog, *encoding_);
    add(DdlAction::kRename, catalog, *before, "to " + name.qualified()).tables.push_back(name);
  }
  if (before->is_partition != after->is_partition && !is_index(*after)) {
    add(after->is_partition ? DdlAction::kAttach : DdlAction::kDetach, catalog, *after);
  }
  if (before->persistence != after->persistence && !is_index(*after)) {
    add(DdlAction::kAlter, catalog, *after, after->persistence == 'p' ? "set logged" : "set unlogged");
  }
  if (new_file) take_new_file(catalog, *after, *new_file, logged.lsn);
}

void DdlLog::take_new_file(const Catalog& catalog, const ClassRow& relation, const NewFile& file, Lsn lsn) {
  switch (file.cause) {
    case NewFile::Cause::kRewritten:
      rewrites_.emplace(InDatabase{catalog.placement.database, relation.file_number},
                        Rewrite{file.filled_since, lsn});
      add(DdlAction::kRewrite, catalog, relation);
      break;
    case NewFile::Cause::kSwapped:
      add(DdlAction::kRewrite, catalog, relation, "by a swap of files, as in pg_repack");
      break;
    case NewFile::Cause::kMoved: add(DdlAction::kAlter, catalog, relation, "set tablespace"); break;
    case NewFile::Cause::kEmptied:
      if (relation.kind == 'r') {
        add(DdlAction::kTruncate, catalog, relation).loses_data =
            has_logged_rows(relation) && !made_.contains(relation.oid);
      } else {
        add(relation.kind == 'S' ? DdlAction::kAlter : DdlAction::kRewrite, catalog, relation);
      }
      break;
  }
}

void DdlLog::take_column(const Catalog& catalog, const AttributeRow* before, const AttributeRow* after) {
  if (after == nullptr || after->number <= 0) return;
  const auto* relation = catalog.find<ClassRow>(after->relation);
  if (relation == nullptr || !is_reported(*relation) || is_index(*relation)) return;
  const auto alter = [&](std::string detail) -> Ddl& {
    return add(DdlAction::kAlter, catalog, *relation, std::move(detail));
  };
  const std::string name = text(after->name);
  if (before != nullptr && may_be_retyping(*before, *after) && has_logged_rows(*relation) &&
      !added_columns_.contains({after->relation, after->number}))
    retyped_.insert(after->relation);
  if (before == nullptr) {
    alter("add column " + name);
    added_columns_.emplace(after->relation, after->number);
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
    steps_.push_back({after != nullptr ? DdlAction::kCreate : DdlAction::kDrop, "schema", name});
  } else if (before->name != after->name) {
    steps_.push_back({DdlAction::kRename, "schema", name, "to " + text(after->name)});
  }
}

// Only enums, domains and ranges: the others come with something else.
void DdlLog::take_type(const Catalog& catalog, const TypeRow* before, const TypeRow* after) {
  const TypeRow& type = before != nullptr ? *before : *after;
  if (type.kind != 'e' && type.kind != 'd' && type.kind != 'r') return;
  const std::string name = type_name(catalog, type);
  if (before == nullptr || after == nullptr) {
    steps_.push_back({.action = after != nullptr ? DdlAction::kCreate : DdlAction::kDrop,
                      .kind = "type",
                      .name = name,
                      .relation = type.oid});
    if (after != nullptr) made_.insert(type.oid);
  } else if (const std::string new_name = type_name(catalog, *after); new_name != name) {
    steps_.push_back({DdlAction::kRename, "type", name, "to " + new_name});
  }
}

void DdlLog::take_label(const Catalog& catalog, const EnumRow* before, const EnumRow* after) {
  const auto* type = after != nullptr ? catalog.find<TypeRow>(after->type) : nullptr;
  if (type == nullptr || (before != nullptr && before->label == after->label)) return;
  steps_.push_back({.action = DdlAction::kAlter,
                    .kind = "type",
                    .name = type_name(catalog, *type),
                    .detail = before == nullptr ? "add value " + text(after->label)
                                                : fmt::format("rename value {} to {}", text(before->label),
                                                              text(after->label)),
                    .relation = type->oid});
}

Ddl& DdlLog::add(DdlAction action, const Catalog& catalog, const ClassRow& relation, std::string detail) {
  const RelationName name = name_of(relation, catalog, *encoding_);
  Ddl step{.action = action,
           .kind = kind_of(relation),
           .name = name.qualified(),
           .detail = std::move(detail),
           .relation = relation.oid};
  const auto* known = catalog.find<ClassRow>(relation.oid);
  if (known != nullptr && known->unproven && action == DdlAction::kAlter) {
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
    if (step.action == DdlAction::kDrop || step.action == DdlAction::kRewrite) replaced.insert(step.relation);
    if (step.action == DdlAction::kTruncate) truncated.insert(step.relation);
  }
  std::erase_if(steps_, [&](const Ddl& step) {
    if (step.action == DdlAction::kAlter && made_.contains(step.relation)) return true;
    const auto found = indexed_.find(step.relation);
    if (found == indexed_.end()) return false;
    const Oid table = found->second;
    return made_.contains(table) || replaced.contains(table) ||
           (step.action == DdlAction::kRewrite && truncated.contains(table));
  });
}

void DdlLog::note_losses(const Catalog& catalog) {
  for (Ddl& step : steps_) {
    if (step.action == DdlAction::kRewrite && retyped_.contains(step.relation) &&
        !made_.contains(step.relation))
      step.loses_data = true;
  }
  if (std::ranges::none_of(steps_, &Ddl::loses_data)) return;
  std::unordered_set<Oid> parents;
  for (const auto& [key, link] : catalog.all<InheritsRow>()) {
    const auto* const child = catalog.find<ClassRow>(link.child);
    if (child != nullptr && !child->is_partition) parents.insert(link.parent);
  }
  for (Ddl& step : steps_) step.has_children = parents.contains(step.relation);
}

void DdlLog::take_commit(const Catalog& catalog, const CatalogCommit& commit) {
  for (Ddl& step : steps_) {
    if (step.action == DdlAction::kCreate && step.kind == "index")
      step.tables = tables_of(catalog, indexed_[step.relation]);
    if (step.action == DdlAction::kAttach && catalog.find<ClassRow>(step.relation) != nullptr)
      step.tables = tables_of(catalog, step.relation);
    if ((step.action == DdlAction::kAttach || step.action == DdlAction::kDetach) && step.tables.size() > 1)
      step.detail = (step.action == DdlAction::kAttach ? "to " : "from ") + step.tables[1].qualified();
  }
  drop_implied_steps();
  note_losses(catalog);
  for (const Ddl& step : steps_) {
    const InDatabase relation{catalog.placement.database, step.relation};
    if (step.action == DdlAction::kDrop) drops_.emplace(relation, commit.lsn);
    if (step.action == DdlAction::kRename || step.redefines || step.drops_column)
      redefinitions_.emplace(relation, commit.lsn);
  }
  if (commit.hidden || !steps_.empty()) commits_[commit.lsn] = {std::move(steps_), commit.hidden};
  steps_ = {};
  indexed_ = {};
  former_tables_ = {};
  made_ = {};
  added_columns_ = {};
  retyped_ = {};
  classifier_ = {};
}

const DdlLog::Commit* DdlLog::find(Lsn commit) const {
  const auto found = commits_.find(commit);
  return found != commits_.end() ? &found->second : nullptr;
}

std::optional<Lsn> DdlLog::first_after(const Events& events, const TableRows& table, Lsn commit) {
  const InDatabase relation{table.file.database, table.name->file->relation};
  const auto next = events.upper_bound({relation, commit});
  return next != events.end() && next->first == relation ? std::optional(next->second) : std::nullopt;
}

bool DdlLog::is_rewriting(const RelFile& file, Lsn lsn) const {
  const auto [first, last] = rewrites_.equal_range({file.database, file.number});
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
