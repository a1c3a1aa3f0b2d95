#include "sink/export/later_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

LaterNames later_names_of(const ExportedTable& table, const Designs& designs) {
  LaterNames later{.oid = table.oid,
                   .designs = table.ties.designs,
                   .borrowed = table.ties.borrowed,
                   .named_by = table.ties.named_by};
  if (!table.name.empty()) {
    later.schema = table.schema;
    later.table = table.source_name;
  }
  if (!table.layout) return later;
  const Layout& layout = table.layout.value();
  const TableDesign design = merged_design(designs, table.ties);
  for (const Binding::ColumnName& tie : table.ties.columns) {
    const Field* const field = layout.find(tie.number);
    const auto column = std::ranges::find(design.columns, tie.name, &ColumnDesign::name);
    later.ties.push_back({tie.name, field != nullptr ? field->name : "", tie.number,
                          column != design.columns.end() && column->hash == true});
  }
  for (const Field& field : layout.columns) later.columns.push_back(field.name);
  return later;
}

bool differs_from_file(const LaterNames& later, const Designs& designs) {
  const auto is_outdated = [&](const TableDesign& design) {
    return std::ranges::count(later.designs, design.pattern.text()) > 0 &&
           !design.pattern.matches(later.schema, later.table);
  };
  const auto is_renamed = [](const LaterNames::Tie& tie) {
    return !tie.now.empty() && tie.now != tie.written;
  };
  return !later.table.empty() &&
         (std::ranges::any_of(designs.tables, is_outdated) || std::ranges::any_of(later.ties, is_renamed));
}

// The run of a database whose export cannot be read reports that, and stops no other.
void learn_later_names(const Folder& folder, Designs& designs) try {
  if (!path_exists(folder.manifest())) return;
  ManifestReader reader(folder);
  for (const auto& [oid, table] : reader.manifest().tables) {
    if (designs.for_new_database && !table.name.empty())
      designs.tables_elsewhere.emplace(table.schema, table.source_name);
    if (table.ties.designs.empty()) continue;
    LaterNames later = later_names_of(table, designs);
    if (differs_from_file(later, designs) ||
        (designs.for_new_database && std::ranges::any_of(later.ties, &LaterNames::Tie::is_hashed)))
      designs.later_names.push_back(std::move(later));
  }
} catch (const Error&) {
  return;
}

void refuse_if_undecided(const DesignedTable& table, const Field& field, const LaterNames& later,
                         const LaterNames::Tie& tie) {
  if (!field.hash.empty() || std::ranges::count(table.ties.clear, field.number) > 0) return;
  throw Error(fmt::format("{}.{} may be what other databases hash as {}.{}.{}, which this new one lacks",
                          table.root->qualified_name(), field.name, later.schema, later.table, tie.now),
              worded("Give it hash = true or hash = false in <config>, and start again."));
}

bool is_counterpart(const LaterNames& later, const DesignedTable& table) {
  return later.oid == table.root->oid ||
         (later.schema == table.root->schema && later.table == table.root->name) ||
         (!later.named_by.empty() && later.named_by == table.ties.named_by);
}

void check_for_renamed_column(const DesignedTable& table, const LaterNames& later,
                              const LaterNames::Tie& tie) {
  if (table.ties.column(*table.root, tie.written) != nullptr) return;
  for (const Field& field : table.layout.columns) {
    if (std::ranges::count(later.columns, field.name) == 0) refuse_if_undecided(table, field, later, tie);
  }
}

// Its column may have been renamed too, and then it has the same number, and a name that is new to the table.
void check_for_renamed_table(const DesignedTable& table, const LaterNames& later,
                             const LaterNames::Tie& tie) {
  const auto is_known = [&](const Field& field) { return std::ranges::count(later.columns, field.name) > 0; };
  const bool has_one_new_name =
      later.columns.size() == table.layout.columns.size() &&
      std::ranges::count_if(table.layout.columns, is_known) + 1 == std::ssize(later.columns);
  for (const Field& field : table.layout.columns) {
    if (field.name == tie.written || field.name == tie.now ||
        (has_one_new_name && field.number == tie.number && !is_known(field)))
      refuse_if_undecided(table, field, later, tie);
  }
}

void check_later_hash(const Designs& designs, std::span<const DesignedTable> tables, const LaterNames& later,
                      const LaterNames::Tie& tie) {
  const auto same =
      std::ranges::find_if(tables, [&](const auto& each) { return is_counterpart(later, each); });
  if (same != tables.end()) return check_for_renamed_column(*same, later, tie);
  for (const DesignedTable& table : tables) {
    if (!designs.tables_elsewhere.contains({table.root->schema, table.root->name}))
      check_for_renamed_table(table, later, tie);
  }
}

}  // namespace

void check_later_hashes(const Designs& designs, std::span<const DesignedTable> tables) {
  for (const LaterNames& later : designs.later_names) {
    for (const LaterNames::Tie& tie : later.ties) {
      if (tie.is_hashed && !tie.now.empty() && !later.table.empty())
        check_later_hash(designs, tables, later, tie);
    }
  }
}

std::shared_ptr<const Designs> with_later_names(Designs designs, const std::string& folder,
                                                bool for_new_database) {
  designs.later_names.clear();
  designs.tables_elsewhere.clear();
  designs.for_new_database = for_new_database;
  for (const DatabaseExport& each : list_database_folders(folder))
    learn_later_names(Folder(each.path), designs);
  return std::make_shared<const Designs>(std::move(designs));
}

}  // namespace walsift
