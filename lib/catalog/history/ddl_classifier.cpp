#include "catalog/history/ddl_classifier.h"

#include "pg/version/record_layout.h"

namespace walsift {
namespace {

bool may_repack(const Catalog& catalog, const ClassRow& transient) {
  const auto* const table = catalog.find<ClassRow>(transient.rewrites);
  const Major* const major = find_major(catalog.major);
  return major != nullptr && record_layout(*major).repacks_concurrently && table != nullptr &&
         table->kind == 'r' && table->persistence == transient.persistence &&
         table->access_method == transient.access_method;
}

}  // namespace

std::optional<NewFile> DdlClassifier::take(const Catalog& catalog, const CatalogChange& change, Lsn lsn) {
  if (const auto* const column = std::get_if<AttributeRow>(&change.row()))
    redefined_.insert(column->relation);
  const auto* const before = change.before_as<ClassRow>();
  const auto* const after = change.after_as<ClassRow>();
  if (after == nullptr || after->persistence == 't') return std::nullopt;
  if (before != nullptr && before->file() == after->file()) return std::nullopt;
  const LocalFile file = after->file();
  new_files_.insert(file);
  if (before == nullptr) {
    if (after->rewrites != Oid{}) filling_[file] = lsn;
    if (!redefined_.contains(after->rewrites) && may_repack(catalog, *after)) copies_.insert(file);
    return std::nullopt;
  }
  left_files_.insert(before->file());
  if (const auto filled = filling_.extract(file)) return NewFile{NewFile::Cause::kRewritten, filled.mapped()};
  if (catalog.relation_in(file) != nullptr || left_files_.contains(file))
    return NewFile{NewFile::Cause::kSwapped};
  return NewFile{before->tablespace != after->tablespace ? NewFile::Cause::kMoved : NewFile::Cause::kEmptied};
}

}  // namespace walsift
