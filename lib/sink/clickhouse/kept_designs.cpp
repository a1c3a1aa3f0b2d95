#include "sink/clickhouse/kept_designs.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>
#include <variant>

#include "base/option_names.h"
#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/tables.h"
#include "sink/export/designed_layout.h"
#include "sink/export/output_names.h"
#include "sink/export/table_choice.h"

namespace walsift {
namespace {

// A table as a new export makes it.
struct NewTable {
  Oid oid{};
  std::string name, source_name;
  Layout layout;
  std::vector<std::int16_t> clear;                // as in DesignTies
  bool has_own_design = false, is_first = false;  // of the initial load
};

bool may_be_succeeded(const OwnedTable& earlier, const Target& target, const std::string& source) {
  return !earlier.is_aside() && !earlier.is_retired() && (earlier.source == source || target.takes_over);
}

// A table passes to the same table of the source, and to the one that gets its name.
class HashKeeper {
 public:
  HashKeeper(Client& client, const Target& target, const SourceIdentity& source, std::string remedy)
      : target_(target), tables_(client, target), source_(source_words(source)), remedy_(std::move(remedy)) {}

  void check(const OwnedTable& earlier, const std::vector<NewTable>& made) {
    if (!earlier.may_have_hashes || !may_be_succeeded(earlier, target_, source_)) return;
    for (const NewTable& next : made) {
      const bool is_same = earlier.source == source_ && earlier.oid == next.oid;
      if (is_same || earlier.name == next.name) check(earlier, next, is_same);
    }
  }

 private:
  void check(const OwnedTable& earlier, const NewTable& next, bool by_number) {
    const TableDefinition table = tables_.find(earlier.name).value_or(TableDefinition());
    for (const TableDefinition::Column& hashed : table.columns) {
      if (hash_of(table, hashed).empty()) continue;
      for (const Field& field : next.layout.columns) {
        const bool succeeds = field.name == hashed.name || (by_number && field.number == hashed.number);
        if (!succeeds || !field.hash.empty() || std::ranges::count(next.clear, field.number) > 0) continue;
        throw UsageError(fmt::format("{} has hashes of {}.{}, which this new export would send in the clear",
                                     target_.table(earlier.name), next.source_name, field.name),
                         remedy_ + " If its values are to be exported in the clear, write hash = false.");
      }
    }
  }

  const Target& target_;
  TargetTables tables_;
  const std::string source_, remedy_;
};

// An exclusion follows renames and successors only within one export, and a table does not tell why it lacks
// a column. All are named at once, as the flag that lets one pass lets them all.
void check_columns_stay_out(Client& client, const Target& target, const std::string& source,
                            const ExclusionList& exclusions, const std::vector<OwnedTable>& earlier,
                            const std::vector<NewTable>& made, std::string_view then) {
  if (exclusions.columns.empty() || target.takes_over) return;
  TargetTables tables(client, target);
  std::vector<std::string> unsent;
  for (const OwnedTable& each : earlier) {
    const auto same = std::ranges::find(made, each.oid, &NewTable::oid);
    if (same == made.end() || !may_be_succeeded(each, target, source)) continue;
    const std::optional<TableDefinition> table = tables.find(each.name);
    for (const Field& field : same->layout.columns) {
      const auto is_it = [&](const TableDefinition::Column& column) {
        return column.origin == TableDefinition::Origin::kSource &&
               (column.number == 0 ? column.name == field.name : column.number == field.number);
      };
      if (table && std::ranges::none_of(table->columns, is_it))
        unsent.push_back(same->source_name + "." + field.name);
    }
  }
  if (unsent.empty()) return;
  throw UsageError(
      fmt::format("this new export would send {}, which the one before it may have left out on purpose",
                  fmt::join(unsent, ", ")),
      worded("Give <exclude-column> those names.{} If they are to be exported, add <take-over>.", then));
}

// The design that has placed it may have a name that the source has given up.
void check_place_is_kept(const Target& target, const OwnedTable& earlier, const std::vector<NewTable>& made,
                         const std::vector<IdlePlace>& idle, std::string_view then) {
  const auto same = std::ranges::find(made, earlier.oid, &NewTable::oid);
  if (same == made.end() || same->has_own_design ||
      std::ranges::count(made, earlier.name, &NewTable::name) > 0)
    return;
  const Target::Location place = target.locate(earlier.name);
  for (const IdlePlace& each : idle) {
    const bool placed_it = each.name.empty()
                               ? each.database == place.database && place.database != target.database
                               : each.name == place.name;
    if (!placed_it) continue;
    throw UsageError(fmt::format("{} holds {}, which this new export would give no design",
                                 target.table(earlier.name), same->source_name),
                     worded("In <config>, write that name in the place of {}.{}", each.design, then));
  }
}

// Nothing tells whether an export goes on, as it may only be between two runs. But one with the same
// selection is meant to be replaced, and one whose folder has made room for this one is gone.
bool may_be_fed(const Target& target, const OwnedTable& table, std::vector<LoadedExport> feeders,
                const Manifest& manifest, std::uint32_t place) {
  std::erase_if(feeders, [&](const LoadedExport& each) {
    return table.holder.empty() ? each.id == manifest.id : each.id != table.holder;
  });
  // It has loaded nothing, unless its ledger is in another database.
  if (feeders.empty()) return target.locate(table.name).database != target.database;
  return std::ranges::none_of(feeders, [&](const LoadedExport& each) {
    return !each.selection || each.selection == selection_checksum(manifest) || each.place == place;
  });
}

// A table passes to the one that gets its name. At an export's beginning it is also renamed; see Succession.
const NewTable* find_heir(const OwnedTable& earlier, const std::vector<NewTable>& made) {
  const auto heir = std::ranges::find_if(made, [&](const NewTable& each) {
    return each.name == earlier.name || (each.oid == earlier.oid && each.is_first);
  });
  return heir == made.end() ? nullptr : &*heir;
}

[[noreturn]] void refuse_take_over(const Target& target, const OwnedTable& earlier, const NewTable& heir) {
  throw Error(
      fmt::format("{} would take the place of {}, which another export feeds, from another folder and with "
                  "another choice of tables or of the database",
                  heir.source_name, target.table(earlier.name)),
      worded("If that export is given up, add <take-over>. Else give another <target-database>, or add "
             "the table to that export."));
}

// The design that sent a table to another database may be the very one that no longer matches.
std::set<std::string> databases_with_hashes(Client& client, const std::vector<std::string>& exports) {
  std::set<std::string> databases;
  if (exports.empty()) return databases;
  std::istringstream rows(client.run(
      fmt::format("SELECT DISTINCT database FROM system.tables WHERE endsWith(engine, 'MergeTree') AND "
                  "create_table_query LIKE '%HASH %' AND has({}, extract(create_table_query, {})) "
                  "FORMAT TabSeparated",
                  sql::texts(exports), sql::text(fmt::format("{}([^. ]+)[.] ", kHolderLabel)))));
  for (std::string line; std::getline(rows, line);) databases.insert(sql::unquoted("'" + line + "'"));
  return databases;
}

class DesignKeeper {
 public:
  DesignKeeper(Client& client, const Target& target, const DecodeStart& start, const ExportOptions& options)
      : target_(target),
        hashes_(client, target, start.identity,
                worded("Give <config> a design that hashes it by those names.")),
        choice_(options.filter, options.mapping),
        source_(source_words(start.identity)) {
    std::set<Oid> seen;
    for (const auto& table : start.selected) {
      const Table& root = table->root();
      if (seen.insert(root.oid).second) made_.push_back(new_table(root));
    }
    if (choice_.designs() != nullptr) idle_ = idle_places(*choice_.designs(), start.selected);
  }

  const std::vector<NewTable>& made() const { return made_; }

  void check(const OwnedTable& earlier) {
    hashes_.check(earlier, made_);
    if (earlier.source == source_ && may_be_succeeded(earlier, target_, source_))
      check_place_is_kept(target_, earlier, made_, idle_, "");
  }

 private:
  NewTable new_table(const Table& root) const {
    const Designs* const designs = choice_.designs();
    const DesignTies ties = choice_.ties(root);
    Layout layout = choice_.undesigned_layout(root, {});
    std::vector<Misfit> misfits;  // the export tells of them
    if (designs != nullptr) layout = designed_layout(*designs, ties, root, std::move(layout), misfits);
    return {root.oid,
            shortest_name(target_, wanted_name(designs, ties, root.schema, root.name)),
            root.qualified_name(),
            std::move(layout),
            ties.clear,
            !ties.named_by.empty()};
  }

  const Target& target_;
  HashKeeper hashes_;
  const TableChoice choice_;
  const std::string source_;
  std::vector<IdlePlace> idle_;
  std::vector<NewTable> made_;
};

}  // namespace

void check_designs_are_kept(Client& client, const Target& target, const std::vector<OwnedTable>& earlier,
                            const DecodeStart& start, const ExportOptions& options) {
  DesignKeeper keeper(client, target, start, options);
  for (const OwnedTable& table : earlier) keeper.check(table);
  check_columns_stay_out(client, target, source_words(start.identity), options.filter.exclusions(), earlier,
                         keeper.made(), "");
}

bool check_tables_may_pass(Client& client, const Target& target, const std::vector<LoadedExport>& exports,
                           const Manifest& manifest, std::uint32_t place, std::span<const Entry> entries) {
  std::vector<std::string> others;
  for (const LoadedExport& each : exports) {
    if (each.id != manifest.id) others.push_back(each.id);
  }
  const std::set<std::string> elsewhere = databases_with_hashes(client, others);
  std::set<std::string_view> databases(elsewhere.begin(), elsewhere.end());
  for (const auto& [oid, table] : manifest.tables) databases.insert(target.locate(table.name).database);
  const std::vector<IdlePlace>& idle = manifest.settings.idle_places;
  for (const IdlePlace& each : idle) {
    if (!each.database.empty()) databases.insert(each.database);
  }
  std::vector<OwnedTable> earlier = list_owned_tables(client, target, std::move(databases));
  std::erase_if(earlier,
                [&](const OwnedTable& table) { return table.holder == manifest.id || table.is_retired(); });
  if (earlier.empty()) return false;

  std::vector<NewTable> made;
  for (const Entry& entry : entries) {
    const auto* const create = std::get_if<CreateStep>(&entry.action);
    if (create == nullptr) continue;
    const ExportedTable& table = manifest.tables.at(entry.oid);
    const bool is_first = create->replaces && entries.front().number == 1 && entry.lsn == entries.front().lsn;
    made.push_back({entry.oid, shortest_name(target, entry.table), table.schema + "." + table.source_name,
                    create->layout, table.ties.clear, !table.ties.named_by.empty(), is_first});
  }
  HashKeeper keeper(client, target, manifest.source,
                    worded("Delete the export's folder, and export again with a design in <config> that "
                           "hashes it by those names."));
  for (const OwnedTable& table : earlier) keeper.check(table, made);
  const std::string source = source_words(manifest.source);
  for (const OwnedTable& table : earlier) {
    if (table.source != source || table.is_aside()) continue;
    check_place_is_kept(target, table, made, idle, " Then delete the export's folder, and export again.");
    const NewTable* const heir = target.takes_over ? nullptr : find_heir(table, made);
    if (heir != nullptr && may_be_fed(target, table, exports, manifest, place))
      refuse_take_over(target, table, *heir);
  }
  check_columns_stay_out(client, target, source, manifest.settings.exclusions, earlier, made,
                         " Then delete the export's folder, and export again.");
  return true;
}

}  // namespace walsift
