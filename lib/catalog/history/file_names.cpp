#include "catalog/history/file_names.h"

#include <algorithm>

#include "catalog/table_builder.h"

namespace walsift {

RelationName name_of(const ClassRow& relation, const Catalog& catalog, const Encoding& encoding) {
  const auto* schema = catalog.find<NamespaceRow>(relation.schema);
  return {schema != nullptr ? to_utf8(encoding, schema->name) : "", to_utf8(encoding, relation.name)};
}

std::vector<RelationName> ancestors_of(const ClassRow& relation, const Catalog& catalog,
                                       const Encoding& encoding) {
  std::vector<RelationName> names;
  // The count ends a cycle, which only a damaged catalog has.
  for (const ClassRow* child = &relation;
       child->is_partition && names.size() < catalog.all<InheritsRow>().size();) {
    const auto parents = catalog.parts<InheritsRow>(child->oid);
    child =
        parents.begin() != parents.end() ? catalog.find<ClassRow>(parents.begin()->second.parent) : nullptr;
    if (child == nullptr) break;
    names.push_back(name_of(*child, catalog, encoding));
  }
  return names;
}

class FileNames::Recorder {
 public:
  Recorder(FileNames& names, const Catalog& first)
      : names_(names), encoding_(find_encoding(first.database.encoding)), catalog_(first) {
    note_all(Lsn{});
  }

  // The relation map names the remaining files. Before its first change, each has its relation's oid.
  void note_system_files(const Catalog& scanned) {
    for (const auto& [key, relation] : catalog_.all<ClassRow>()) {
      const bool is_mapped = relation.file_number == Oid{} && relation.tablespace == Oid{} &&
                             relation.oid < kFirstUserOid && relation.access_method != Oid{};
      if (is_mapped) add({.number = relation.oid}, Lsn{}, relation);
    }
    for (const auto& [file, oid] : scanned.system_files) {
      const auto* relation = catalog_.find<ClassRow>(oid);
      if (relation != nullptr && !names_.periods_.contains(file)) add(file, Lsn{}, *relation);
    }
  }

  void apply(const CatalogChange& change, Lsn lsn) {
    const auto* was = change.before_as<ClassRow>();
    const auto* is = change.after_as<ClassRow>();
    catalog_.apply(change);
    if (const auto* index = change.after_as<IndexRow>()) note(index->index, lsn);
    if (change.before_as<NamespaceRow>() != nullptr && change.after) note_all(lsn);
    if (const auto* link = change.after_as<InheritsRow>()) note_renamed(link->child, lsn);
    if (is == nullptr) return;
    note(is->oid, lsn);
    if (was == nullptr || was->toast != is->toast) note_dependents(*is, lsn);
    if (was != nullptr &&
        (was->name != is->name || was->schema != is->schema || was->is_partition != is->is_partition))
      note_renamed(is->oid, lsn);
  }

 private:
  void note_renamed(Oid oid, Lsn lsn) {
    const auto* relation = catalog_.find<ClassRow>(oid);
    if (relation == nullptr) return;
    if (relation->kind == 'p') return note_all(lsn);
    note(oid, lsn);
    note_dependents(*relation, lsn);
  }

  void note_all(Lsn lsn) {
    for (const auto& [key, relation] : catalog_.all<ClassRow>()) note(relation.oid, lsn);
  }

  void note_dependents(const ClassRow& relation, Lsn lsn) {
    for (const Oid owner : {relation.oid, relation.toast}) {
      for (const auto& [key, index] : catalog_.parts<IndexRow>(owner)) note(index.index, lsn);
    }
    note(relation.toast, lsn);
  }

  void note(Oid oid, Lsn lsn) {
    const auto* relation = catalog_.find<ClassRow>(oid);
    if (relation != nullptr && relation->file_number != Oid{}) add(relation->file(), lsn, *relation);
  }

  const ClassRow& lasting(const ClassRow& relation) const {
    const auto* replaced = catalog_.find<ClassRow>(relation.rewrites);
    return replaced != nullptr ? *replaced : relation;
  }

  void add(LocalFile file, Lsn lsn, const ClassRow& row) {
    const ClassRow& relation = lasting(row);
    const auto* served = catalog_.find<ClassRow>(catalog_.table_of(row.oid));
    const ClassRow& table = served != nullptr ? lasting(*served) : relation;
    names_.has_user_tables_ |= is_user_table(relation);
    if (relation.unproven || table.unproven) return;
    FileName name{relation.oid,
                  relation.kind,
                  name_of(relation, catalog_, *encoding_),
                  table.oid,
                  name_of(table, catalog_, *encoding_),
                  ancestors_of(table, catalog_, *encoding_)};
    std::vector<Period>& periods = names_.periods_[file];
    // An index or a TOAST table learns its table only from a later row.
    const bool completes = !periods.empty() && periods.back().name.relation == name.relation &&
                           periods.back().name.table == name.relation && name.table != name.relation;
    const bool forgets = !periods.empty() && periods.back().name.relation == name.relation &&
                         name.table == name.relation && periods.back().name.table != name.relation;
    if (completes) {
      periods.back().name = std::move(name);
    } else if (periods.empty() || (periods.back().name != name && !forgets)) {
      periods.push_back({lsn, std::move(name)});
    }
  }

  FileNames& names_;
  std::shared_ptr<const Encoding> encoding_;
  Catalog catalog_;
};

FileNames::FileNames(const Catalog& first, const CatalogHistory& history, Lsn start)
    : placement_(first.placement) {
  Recorder recorder(*this, first);
  history.commits.for_each(start, [&](const CatalogCommit& commit) {
    for (const LoggedCatalogChange& logged : commit.changes) recorder.apply(logged.change, logged.lsn);
  });
  recorder.note_system_files(first);
}

const FileName* FileNames::find(const RelFile& file, Lsn lsn) const {
  const auto found =
      file.database == placement_.database ? periods_.find(placement_.local(file, lsn)) : periods_.end();
  if (found == periods_.end()) return nullptr;
  // A file is written before its pg_class row is, so its first name has no start.
  const std::vector<Period>& periods = found->second;
  const auto later = std::find_if(periods.begin() + 1, periods.end(),
                                  [&](const Period& period) { return period.start > lsn; });
  return &std::prev(later)->name;
}

std::vector<const FileName*> FileNames::all() const {
  std::vector<const FileName*> names;
  for (const auto& [file, periods] : periods_) {
    for (const Period& period : periods) names.push_back(&period.name);
  }
  return names;
}

}  // namespace walsift
