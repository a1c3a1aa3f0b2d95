#include "sink/clickhouse/resumed_start.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "sink/clickhouse/kept_designs.h"
#include "sink/export/folder.h"

namespace walsift {
namespace {

// Without hashes to guard, a failure here matters only if it comes again in the loader, which reports it.
std::vector<OwnedTable> earlier_tables(Client& client, const Target& target, const Designs* designs) try {
  std::set<std::string_view> databases;
  for (std::size_t i = 0; designs != nullptr && i < designs->tables.size(); ++i) {
    if (!designs->tables[i].database.empty()) databases.insert(designs->tables[i].database);
  }
  return list_owned_tables(client, target, std::move(databases));
} catch (const Error&) {
  if (designs != nullptr && std::ranges::any_of(designs->tables, &TableDesign::hashes)) throw;
  return {};
}

// Whatever fails here fails again in the export or the loader, if it matters, and they report it.
std::optional<Lsn> moment_of_loaded_tables(Archive& archive, DecodeOptions decode, Ledger ledger,
                                           const std::vector<OwnedTable>& tables, ThreadPool& pool) try {
  ledger.prepare();
  const DecodeStart usual = find_start(archive, decode, pool);
  const std::string source = source_words(usual.identity);
  Lsn reached;
  for (const LoadedExport& earlier : ledger.exports()) {
    const auto feeds = [&](const OwnedTable& table) {
      return table.source == source && table.holder == earlier.id;
    };
    if (std::ranges::any_of(tables, feeds)) reached = std::max(reached, earlier.lsn);
  }
  if (reached < usual.start) return std::nullopt;
  decode.range.start = Lsn{reached.value + 1};
  decode.follow = false;  // the source may have gone back, and then that moment is not worth a wait
  return find_start(archive, decode, pool).start;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::optional<Lsn> take_up_loaded_tables(Archive& archive, const ExportOptions& options,
                                         const LoadOptions& load, ThreadPool& pool) try {
  DecodeOptions decode = options.decode;
  const Designs* const designs = options.mapping.designs.get();
  const bool is_free = decode.initial_load && !decode.range.start && !decode.range.since;
  const bool has_rules = designs != nullptr || !options.filter.exclusions().columns.empty();
  if ((!is_free && !has_rules) || path_exists(Folder(load.folder).manifest())) return std::nullopt;
  LoadOptions first = load.for_shard(0);
  first.connection.retry_for = std::chrono::seconds(10);
  Client client(first.connection);
  const std::vector<OwnedTable> tables = earlier_tables(client, first.target, designs);
  if (tables.empty()) return std::nullopt;

  decode.warn = nullptr;
  const std::optional<Lsn> moment =
      is_free ? moment_of_loaded_tables(archive, decode, Ledger(client, first.target), tables, pool)
              : std::nullopt;
  if (moment) decode.range.start = moment;
  if (has_rules || std::ranges::any_of(tables, &OwnedTable::may_have_hashes))
    check_designs_are_kept(client, first.target, tables, find_start(archive, decode, pool), options);
  return moment;
} catch (const Stopped&) {
  return std::nullopt;
}

}  // namespace walsift
