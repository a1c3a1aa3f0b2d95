#include "catalog/history/ddl_classifier.h"

namespace walsift {

std::optional<NewFile> DdlClassifier::take(const Catalog& catalog, const CatalogChange& change, Lsn lsn) {
  const auto* const before = change.before_as<ClassRow>();
  const auto* const after = change.after_as<ClassRow>();
  if (after == nullptr || after->persistence == 't') return std::nullopt;
  if (before != nullptr && before->file() == after->file()) return std::nullopt;
  const LocalFile file = after->file();
  new_files_.insert(file);
  if (before == nullptr) {
    if (after->rewrites != Oid{}) filling_[file] = lsn;
    return std::nullopt;
  }
  left_files_.insert(before->file());
  if (const auto filled = filling_.extract(file)) return NewFile{NewFile::Cause::kRewritten, filled.mapped()};
  if (catalog.relation_in(file) != nullptr || left_files_.contains(file))
    return NewFile{NewFile::Cause::kSwapped};
  return NewFile{before->tablespace != after->tablespace ? NewFile::Cause::kMoved : NewFile::Cause::kEmptied};
}

}  // namespace walsift
