#include "sink/export/later_names.h"

#include <algorithm>

#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

LaterNames later_names_of(const ExportedTable& table) {
  LaterNames later{table.schema, table.source_name, table.ties.designs, table.ties.named_by};
  for (const Binding::ColumnName& tie : table.ties.columns) {
    if (const Field* const field = table.layout ? table.layout->find(tie.number) : nullptr)
      later.columns.emplace_back(tie.name, field->name);
  }
  return later;
}

bool differs_from_file(const LaterNames& later, const Designs& designs) {
  const auto is_outdated = [&](const TableDesign& design) {
    return std::ranges::count(later.designs, design.pattern.text()) > 0 &&
           !design.pattern.matches(later.schema, later.table);
  };
  return std::ranges::any_of(designs.tables, is_outdated) ||
         std::ranges::any_of(later.columns, [](const auto& names) { return names.first != names.second; });
}

// The run of a database whose export cannot be read reports that, and stops no other.
void learn_later_names(const Folder& folder, Designs& designs) try {
  if (!path_exists(folder.manifest())) return;
  ManifestReader reader(folder);
  for (const auto& [oid, table] : reader.manifest().tables) {
    if (table.name.empty()) continue;
    LaterNames later = later_names_of(table);
    if (differs_from_file(later, designs) && std::ranges::count(designs.later_names, later) == 0)
      designs.later_names.push_back(std::move(later));
  }
} catch (const Error&) {
  return;
}

}  // namespace

std::shared_ptr<const Designs> with_later_names(Designs designs, const std::string& folder) {
  designs.later_names.clear();
  for (const DatabaseExport& each : list_database_folders(folder))
    learn_later_names(Folder(each.path), designs);
  return std::make_shared<const Designs>(std::move(designs));
}

}  // namespace walsift
