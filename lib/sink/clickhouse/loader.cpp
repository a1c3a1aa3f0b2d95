#include "sink/clickhouse/loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/option_names.h"
#include "sink/clickhouse/deployment.h"
#include "sink/clickhouse/sql.h"
#include "sink/export/file_merger.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kSaveInterval = 2s;

// What a ledger without a chain says of its last entry.
std::uint32_t fingerprint(const Entry& entry) {
  const BatchFile* const file = entry.batch();
  return crc32c(
      to_bytes(fmt::format("{} {} {}", entry.lsn.value, raw(entry.oid), file != nullptr ? file->crc32c : 0)));
}

}  // namespace

Loader::Loader(LoadOptions all, std::size_t shard, Pruner& pruner)
    : all_(std::move(all)),
      options_(all_.for_shard(shard)),
      pruner_(pruner),
      folder_(options_.folder),
      client_(options_.connection),
      inserter_(options_.connection, options_.target, folder_) {
  client_.connect();
}

void Loader::prepare() {
  fit_to_server(client_, options_.target);
  ledger_.prepare();
  choose_replica_path(client_, options_.target, Ledger::kTable);
}

void Loader::open() {
  reader_.emplace(folder_);
  check_loadable(manifest());
  place_ = place_checksum(folder_.path());
}

std::string Loader::join() {
  for (;;) {
    try {
      read_ledger();
      return ledger_.uuid();
    } catch (const ServerChanged&) {
      read_at_.reset();
    }
  }
}

void Loader::read_ledger() {
  const LedgerPosition expected = saved_;
  client_.take_over(options_.target.query_id(manifest().id, 0));
  inserter_.take_over(manifest().id);
  ledger_.prepare();
  tables_.forget();
  forget_busy_tables();
  lost_.clear();
  next_review_ = {};
  is_covered_ = false;
  may_meet_others_ = true;
  creates_checked_ = 0;
  done_ = saved_ = ledger_.read(manifest().id);
  reader_->refresh();
  ledger_.check_shard(manifest());
  check_bookmark();
  if (done_.entry < expected.entry && options_.on_warning) {
    options_.on_warning(fmt::format("ClickHouse has gone back from {} to {}; what it lacks is sent again",
                                    expected.lsn.text(), done_.lsn.text()));
  }
  if (done_.reached() > 0) done_.chain = chain_at(folder_, manifest(), done_.reached());
  read_at_ = Clock::now();
  status_.waiting = status_.waiting_bytes = 0;
  status_.entry = done_.entry;
  status_.lsn = done_.lsn;
  prune();
}

void Loader::check_bookmark() {
  const std::string database = sql::name(options_.target.database);
  if (done_.entry < std::max(manifest().pruned, folder_.pruned())) {
    throw Error(worded("{} lacks batches that <prune> has deleted from \"{}\"", database, folder_.path()),
                worded("Check <url> and <target-database>. If ClickHouse came back from an older copy, begin "
                       "a new export "
                       "with "
                       "<initial-load> and another <out>: it replaces the tables' rows."));
  }
  const auto has_other_history = [&] {
    if (done_.chain) return *done_.chain != chain_at(folder_, manifest(), done_.reached());
    const Entry* const last = manifest().find(done_.entry);
    if (last == nullptr || (last->batch() != nullptr && last->batch()->merged > 0)) return false;
    return done_.statement == 0 && fingerprint(*last) != done_.fingerprint;
  };
  if (done_.reached() > manifest().last_number() || has_other_history()) {
    throw Error(fmt::format("{} was loaded from a later copy of \"{}\", up to {}", database, folder_.path(),
                            done_.lsn.text()),
                worded("Use that copy, load into another <target-database>, or begin a new export with "
                       "<initial-load>."));
  }
}

bool Loader::load(bool last) {
  waits_for_shards_ = false;
  for (;;) {
    try {
      if (read_at_) {
        confirm_ledger();
      } else {
        read_ledger();
      }
      if (!is_covered_) cover_tables();
      check_earlier_tables();
      if (done_.reached() == 0) succeed_earlier_export();
      check_idle_tables_if_due();
      const bool has_news = done_.entry < manifest().last_number();
      load_or_pass_over();
      ahead_.reset();
      check_idle_tables_if_due();
      if (done_.entry == manifest().last_number()) review_tables();
      if (done_ != saved_ && Clock::now() >= next_save_) {
        save();
        watch_parts();
      }
      if (last) save();
      return has_news;
    } catch (const BatchMismatch& mismatch) {
      reader_->refresh();
      if (!mismatch.is_outdated_by(manifest()) && !does_without(mismatch)) throw;
    } catch (const ServerChanged&) {
      read_at_.reset();
    }
  }
}

void Loader::load_or_pass_over() {
  for (;;) {
    try {
      return load_listed();
    } catch (const Error& error) {
      if (!finds_loss(error)) throw;
    }
  }
}

void Loader::load_listed() {
  check_earlier_tables();
  if (status_.waiting == 0) status_.waiting_since = Clock::now();
  status_.waiting = manifest().after(done_.entry).size();
  status_.waiting_bytes = 0;
  for (const Entry& entry : manifest().after(done_.entry))
    status_.waiting_bytes += entry.batch() != nullptr ? entry.batch()->bytes : 0;
  report();
  while (done_.entry < manifest().last_number() && !waits_for_shards_) {
    // An idle session would end, and look like a new server.
    if (read_at_ < Clock::now() - Client::kSessionLife / 2) {
      save();
      throw ServerChanged();
    }
    const Entry& next = manifest().entry(done_.entry + 1);
    if (passes_over(next)) {
      waits_for_shards_ = !excuse_from_move(next);
      if (!waits_for_shards_) advance_to(next, /*is_sent=*/false);
    } else if (next.batch() != nullptr && done_.statement == 0) {
      load_batches();
    } else {
      apply_step(next);
    }
    report();
  }
}

void Loader::advance_to(const Entry& entry, bool is_sent) {
  done_ = {.entry = entry.number, .chain = entry.chain, .lsn = std::max(done_.lsn, entry.lsn)};
  --status_.waiting;
  status_.entry = entry.number;
  status_.lsn = std::max(status_.lsn, entry.lsn);
  const BatchFile* const file = entry.batch();
  if (file != nullptr) status_.waiting_bytes -= file->bytes;
  if (!is_sent) return;
  if (file != nullptr) {
    ++status_.batches;
    status_.rows += file->rows;
    status_.bytes += file->bytes;
  } else {
    ++status_.steps;
  }
}

void Loader::report() {
  if (options_.on_progress) options_.on_progress(status_);
}

void Loader::save() {
  if (done_ == saved_) return;
  ledger_.write(done_, selection_checksum(manifest()), place_);
  saved_ = done_;
  next_save_ = Clock::now() + kSaveInterval;
  prune();
}

void Loader::prune() { pruner_.note_saved(options_.target.shard.index, saved_.entry, manifest()); }

}  // namespace walsift
