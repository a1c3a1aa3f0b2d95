#include "sink/export/reload_scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "base/option_names.h"
#include "rows/tables/succession.h"
#include "sink/export/entry_changes.h"
#include "sink/export/exclusion_changes.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

// Says which tables the changed entries and the --reload options mean.
class ReloadNames {
 public:
  ReloadNames(const Resumption& resumption, const std::vector<std::string>& reload)
      : changed_(resumption.load.begin(), resumption.load.end()) {
    for (const std::string& text : resumption.load) entries_.push_back(parse_table_entry(text));
    for (const std::string& text : reload) entries_.push_back(parse_table_entry(text, worded("<reload>")));
  }

  bool has(std::string_view schema, std::string_view name, bool for_children = false) const {
    return std::ranges::any_of(entries_, [&](const TableEntry& each) {
      return !(for_children && each.only) && each.pattern.matches(schema, name);
    });
  }

  bool has(const Table& table, bool for_children = false) const {
    return has(table.schema, table.name, for_children) || (table.parent && has(*table.parent)) ||
           std::ranges::any_of(table.inherits, [this](const auto& parent) { return has(*parent, true); });
  }

  // A table also answers to the name in the entry that follows it.
  bool has(const Bindings& bindings) {
    return std::ranges::any_of(bindings, [this](const Binding& each) {
      return changed_.contains(each.entry) || (each.is_own() && has_pattern_of(each.entry));
    });
  }

 private:
  bool has_pattern_of(const std::string& entry) {
    const auto [found, is_new] = has_pattern_.try_emplace(entry);
    if (is_new)
      found->second =
          std::ranges::count(entries_, parse_table_entry(entry).pattern, &TableEntry::pattern) > 0;
    return found->second;
  }

  std::set<std::string> changed_;
  std::vector<TableEntry> entries_;
  std::map<std::string, bool> has_pattern_;
};

bool is_within(const std::set<Oid>& tables, const Table& table) {
  return tables.contains(table.oid) || (table.parent && is_within(tables, *table.parent));
}

std::set<Oid> named_in_export(ReloadNames& names, const Manifest& manifest, const Resumption& resumption,
                              const MappingOptions& mapping) {
  std::set<Oid> tables = resumption.reexcluded;
  tables.insert(resumption.again.begin(), resumption.again.end());
  const auto is_given_up = [&](const Binding::ColumnName& each) {
    return std::ranges::count(mapping.as_string, each.name) == 0;
  };
  for (const auto& [oid, table] : manifest.tables) {
    if (table.name.empty() && !table.set_aside) continue;
    if (names.has(table.schema, table.source_name) || std::ranges::any_of(table.as_string, is_given_up))
      tables.insert(oid);
  }
  for (const auto& [oid, bindings] : manifest.bindings) {
    if (oid != kLegacies && names.has(bindings)) tables.insert(oid);
  }
  for (const auto& table : resumption.arrivals) tables.insert(table->oid);
  for (const auto& table : resumption.position.tables) {
    if (names.has(*table) || names.has(table->bindings)) tables.insert(table->oid);
  }
  return tables;
}

// A new entry holds the tables that it names at the export's position. Its column names are those of the
// backup, if that is newer.
void hold_from_position(BindingsByTable& held, const DecodeStart& position, const Manifest& manifest,
                        bool backup_is_newer) {
  for (const auto& table : position.selected) {
    Bindings bindings = table->bindings;
    for (Binding& each : bindings) {
      if (!backup_is_newer || each.published ||
          std::ranges::binary_search(manifest.settings.tables, each.entry))
        continue;
      each.first_columns = 0;
      for (Binding::ColumnName& column : each.columns) column.number = Binding::ColumnName::kNotFound;
    }
    held[table->oid] = std::move(bindings);
  }
}

// An older backup still has them, and would make the export drop them once more.
void leave_out_dropped(std::set<Oid>& tables, const Manifest& manifest, const DecodeStart& position) {
  std::set<Oid> present;
  for (const auto& table : position.tables) present.insert(table->oid);
  std::erase_if(tables, [&](Oid oid) {
    const auto exported = manifest.tables.find(oid);
    return exported != manifest.tables.end() && exported->second.name.empty() && !present.contains(oid);
  });
}

// Rows are replaced a whole table at a time.
void refuse_lone_partitions(const ReloadScope& scope, const Manifest& manifest) {
  for (const auto& table : scope.start.selected) {
    const Table& root = table->root();
    if (scope.tables.contains(root.oid) || !manifest.tables.contains(root.oid)) continue;
    throw UsageError(fmt::format("{} cannot be loaded without the rest of {}", table->qualified_name(),
                                 root.qualified_name()),
                     worded("Add <reload> {}.", entry_word(root)));
  }
}

// Whoever asks for a reload distrusts the rows that are there, and must not be left with them in silence.
void refuse_idle_reloads(const ExportSink::Context& context, const DecodeStart& position,
                         const DecodeStart& backup) {
  const Manifest& manifest = context.folder.manifest();
  std::set<TablePattern> entries;
  for (const auto* const texts : {&manifest.settings.tables, &context.options.filter.entries()}) {
    for (const std::string& text : *texts) entries.insert(parse_table_entry(text).pattern);
  }
  if (manifest.settings.tables.empty()) entries.insert(parse_table_entry("*.*").pattern);
  for (const std::string& text : context.options.reload) {
    const ReloadNames name({}, {text});
    const TablePattern pattern = parse_table_entry(text).pattern;
    const auto is_selected = [&](const auto& table) { return name.has(*table); };
    const auto is_exported = [&](const auto& each) {
      return name.has(each.second.schema, each.second.source_name);
    };
    if (entries.contains(pattern) || std::ranges::any_of(manifest.tables, is_exported) ||
        std::ranges::any_of(position.selected, is_selected) ||
        std::ranges::any_of(backup.selected, is_selected)) {
      continue;
    }
    std::vector<std::string> names;
    for (const auto& table : position.selected) names.push_back(table->qualified_name());
    const std::optional<std::string> nearest = nearest_name(pattern.text(), names);
    throw UsageError(worded("<reload> {} names no table that is exported or selected", text),
                     nearest ? fmt::format("Did you mean {}?", *nearest)
                             : worded("Check its schema and name. A table is added with <table>."));
  }
}

// Partitions that joined the tables after the backup have come with them.
bool was_reloaded(const ReloadScope& scope, const std::set<Oid>& named, const Manifest& manifest) {
  const auto is_from_it = [&](Oid oid) {
    const auto found = manifest.tables.find(oid);
    return found != manifest.tables.end() &&
           (found->second.loaded_at == scope.start.start || found->second.reloaded_from == scope.start.start);
  };
  if (scope.start.selected.empty())  // they were all made after it
    return !scope.tables.empty() && std::ranges::all_of(scope.tables, is_from_it);
  return std::ranges::all_of(scope.start.selected, [&](const auto& table) {
    const auto found = manifest.tables.find(table->root().oid);
    const bool is_live = found != manifest.tables.end() && !found->second.name.empty();
    if (!is_live && !is_within(named, *table)) return true;
    return is_from_it(table->root().oid);
  });
}

}  // namespace

ReloadScope find_reload_scope(Archive& archive, const ExportSink::Context& context,
                              const Resumption& resumption, DecodeOptions options) {
  const Manifest& manifest = context.folder.manifest();
  const DecodeStart& position = resumption.position;
  ReloadNames names(resumption,
                    resumption.is_automatic ? std::vector<std::string>() : context.options.reload);
  ReloadScope scope{.tables = named_in_export(names, manifest, resumption, context.options.mapping),
                    .selection = export_selection(context.options.filter, manifest)};
  options.selection = scope.selection;
  options.warn = nullptr;
  if (!resumption.as_of) scope.start = find_start(archive, options, context.pool);
  const bool is_newer = resumption.as_of || scope.start.start >= manifest.position.next;
  if (!is_newer) scope.later_tables = position.tables;
  if (scope.selection.selector) hold_from_position(scope.selection.held, position, manifest, is_newer);
  for (const auto& table : resumption.arrivals) scope.selection.held[table->oid] = table->bindings;
  if (scope.selection.excluder) {
    if (resumption.takes_later_backup) scope.start = find_start(archive, options, context.pool);
    const Lsn moment = options.range.start.value_or(scope.start.start);
    scope.selection.excluder = excluder_for_reload(archive, context, resumption, moment);
  }
  if (resumption.as_of || scope.selection.held != options.selection.held || scope.selection.excluder) {
    options.selection = scope.selection;
    scope.start = find_start(archive, options, context.pool);
  }

  if (!resumption.is_automatic) refuse_idle_reloads(context, position, scope.start);
  for (const auto& table : scope.start.tables) {
    if ((is_newer || manifest.tables.contains(table->oid)) &&
        (names.has(*table) || names.has(table->bindings)))
      scope.tables.insert(table->oid);
  }
  if (!is_newer) leave_out_dropped(scope.tables, manifest, position);
  std::set<Oid> named = scope.tables;
  for (const auto& table : position.tables) {
    if (!table->parent || !is_within(scope.tables, *table->parent)) continue;
    scope.tables.insert(table->oid);
    named.erase(table->oid);
  }
  scope.selection.literal_count.reset();
  scope.selection.admits = [tables = scope.tables](const Table& table) { return is_within(tables, table); };
  std::erase_if(scope.start.selected, [&](const auto& table) { return !is_within(scope.tables, *table); });
  scope.is_done = !resumption.as_of && !resumption.settings_change && was_reloaded(scope, named, manifest);
  if (!scope.is_done) refuse_lone_partitions(scope, manifest);
  return scope;
}

}  // namespace walsift
