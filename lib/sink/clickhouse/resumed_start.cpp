#include "sink/clickhouse/resumed_start.h"

#include <algorithm>

#include "sink/clickhouse/succession.h"
#include "sink/export/folder.h"

namespace walsift {

// Whatever fails here fails again in the export or the loader, if it matters, and they report it.
std::optional<Lsn> moment_of_loaded_tables(Archive& archive, DecodeOptions decode, const LoadOptions& load,
                                           ThreadPool& pool) try {
  if (!decode.initial_load || decode.range.start || decode.range.since ||
      path_exists(Folder(load.folder).manifest())) {
    return std::nullopt;
  }
  LoadOptions first = load.for_shard(0);
  first.connection.retry_for = std::chrono::seconds(10);
  Client client(first.connection);
  const std::vector<OwnedTable> tables = list_owned_tables(client, first.target, Manifest());
  if (tables.empty()) return std::nullopt;

  Ledger ledger(client, first.target);
  ledger.prepare();
  decode.warn = nullptr;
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
} catch (const Stopped&) {
  return std::nullopt;
}

}  // namespace walsift
