#include "sink/compare/loaded_position.h"

#include <fmt/core.h>

#include <thread>

#include "base/option_names.h"
#include "sink/clickhouse/ledger.h"
#include "sink/clickhouse/sql.h"
#include "sink/export/sealing.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

// A running load writes its ledger every two seconds, unless a step takes long.
constexpr auto kLedgerPause = 3s, kLongestStep = 300s;

// There may be no ledger, or one from before there were shards.
LedgerPosition read_ledger_of(CopyServer& server, const Manifest& manifest) {
  LedgerPosition position;
  try {
    Ledger ledger(server.client, server.target);
    position = ledger.read(manifest.id);
    ledger.check_shard(manifest);
  } catch (const ClickHouseError& error) {
    if (!error.names_something_missing()) throw;
  }
  return position;
}

}  // namespace

LoadedPosition::LoadedPosition(const Folder& folder, std::deque<CopyServer>& servers)
    : folder_(folder), reader_(folder) {
  check_loadable(reader_.manifest());
  take_checkpoint();
  await_ledgers(servers);
}

// A running export removes its state as soon as it has a newer one.
void LoadedPosition::take_checkpoint() {
  for (std::uint64_t tried = 0;; reader_.refresh()) {
    const Position position = reader_.manifest().position;
    if (position.loading) {
      throw Error(fmt::format("the initial load in \"{}\" is not finished", folder_.path()),
                  "Compare once `walsift replay` has finished it.");
    }
    try {
      const std::string state = read_file(folder_.internal(fmt::format("state-{}", position.state)));
      point_ = {position.next, position.restart, position.timeline,
                std::make_shared<const std::string>(with_opened_defaults(state)), position.witness};
      break;
    } catch (const Error&) {
      if (std::exchange(tried, position.state) == position.state) throw;
    }
  }
  manifest_ = reader_.manifest();
  last_entry_ = manifest_.last_number();
  last_chain_ = manifest_.chain(last_entry_);
  manifest_.entries = {};
}

std::uint64_t LoadedPosition::read_ledgers(std::deque<CopyServer>& servers) {
  std::uint64_t loaded = UINT64_MAX;
  for (CopyServer& server : servers) {
    const std::uint64_t pruned = folder_.pruned();
    const LedgerPosition ledger = read_ledger_of(server, manifest_);
    reader_.refresh();
    const Manifest& now = reader_.manifest();
    if (ledger.entry < pruned || ledger.reached() > now.last_number() ||
        (ledger.chain && ledger.reached() == last_entry_ && *ledger.chain != last_chain_)) {
      throw Error(
          fmt::format("the ledger of {} is not that of the export in \"{}\"",
                      sql::name(server.target.database), folder_.path()),
          worded("Check <url>, <target-database> and <out>. `walsift replay` says what to do if one of "
                 "them was restored."));
    }
    loaded = std::min(loaded, ledger.entry);
  }
  return loaded;
}

void LoadedPosition::await_ledgers(std::deque<CopyServer>& servers) {
  using Clock = std::chrono::steady_clock;
  std::uint64_t loaded = read_ledgers(servers);
  for (auto moved = Clock::now(), probed = moved;
       loaded < last_entry_ && Clock::now() - moved < kLongestStep;) {
    // The test takes the lock for a moment, which is why it is not made at once.
    if (Clock::now() - std::max(moved, probed) > kLedgerPause) {
      probed = Clock::now();
      if (Folder::lock(folder_.path())) break;
    }
    std::this_thread::sleep_for(100ms);
    if (const std::uint64_t now = read_ledgers(servers); std::exchange(loaded, now) != now)
      moved = Clock::now();
  }
  if (loaded < last_entry_) loaded = read_ledgers(servers);
  for (const Entry& entry : reader_.manifest().entries) {
    const BatchFile* const file = entry.batch();
    const std::uint64_t first = file != nullptr && file->merged > 0 ? file->first : entry.number;
    if (entry.number > loaded && first <= last_entry_ && loaded < last_entry_) waiting_.insert(entry.oid);
  }
}

// With pruning, a step may be listed no more. The WAL has its cause, unless that is a reload or a failover.
Lsn LoadedPosition::refresh() {
  reader_.refresh();
  const Manifest& now = reader_.manifest();
  for (auto at = now.entries.rbegin(); at != now.entries.rend() && at->number > last_entry_; ++at) {
    if (at->batch() == nullptr) stepped_.insert(at->oid);
  }
  for (const auto& [oid, then] : manifest_.tables) {
    const auto found = now.tables.find(oid);
    if (found == now.tables.end() || found->second.name != then.name ||
        found->second.loaded_at != then.loaded_at || found->second.set_aside != then.set_aside ||
        now.position.timeline != point_.timeline)
      stepped_.insert(oid);
  }
  return now.position.next;
}

}  // namespace walsift
