#include "clickhouse/loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "clickhouse/sql.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kSaveInterval = 2s;
// A round is what a crash can make us send again.
constexpr std::uint64_t kRoundBytes = 512 << 20;
constexpr std::size_t kRoundBatches = 10'000;

std::uint32_t fingerprint(const Entry& entry) {
  const BatchFile* const file = entry.batch();
  return crc32c(
      to_bytes(fmt::format("{} {} {}", entry.lsn.value, raw(entry.oid), file != nullptr ? file->crc32c : 0)));
}

std::uint32_t fingerprint(std::span<const Statement> statements) {
  std::uint32_t crc = 0;
  for (const Statement& statement : statements) crc = extend_crc32c(crc, to_bytes(statement.sql));
  return crc;
}

}  // namespace

Loader::Loader(LoadOptions options)
    : options_(std::move(options)),
      folder_(options_.folder),
      client_(options_.connection),
      inserter_(options_.connection, options_.target, folder_) {
  client_.connect();
}

void Loader::prepare() { ledger_.prepare(); }

void Loader::open() {
  reader_.emplace(folder_);
  check_loadable(manifest());
  lock_ = Folder::lock(folder_.path());
  if (!lock_) {
    throw Error(fmt::format("another walsift is loading \"{}\"", folder_.path()), "Wait until it has ended.");
  }
  client_.take_over(options_.target.query_id(manifest().id, 0));
  inserter_.take_over(manifest().id);
  done_ = saved_ = ledger_.read(manifest().id);
  reader_->refresh();
  check_bookmark();
  counted_ = done_.entry;
  status_.lsn = done_.lsn;
  prune();
}

void Loader::check_bookmark() {
  const std::string database = sql::name(options_.target.database);
  if (done_.entry < std::max(manifest().pruned, folder_.pruned())) {
    throw Error(
        fmt::format("{} lacks batches that --prune has deleted from \"{}\"", database, folder_.path()),
        "Check --url and --target-database, or export into a new folder.");
  }
  const bool in_step = done_.statement > 0;
  if (done_.entry + (in_step ? 1 : 0) > manifest().last_number() ||
      (!in_step && done_.entry > manifest().pruned &&
       fingerprint(manifest().entry(done_.entry)) != done_.fingerprint)) {
    throw Error(
        fmt::format("{} was loaded from a later copy of \"{}\", up to {}", database, folder_.path(),
                    done_.lsn.text()),
        "Use that copy, load into another --target-database, or begin a new export with --initial-load.");
  }
}

bool Loader::load() {
  if (!reader_) open();
  reader_->refresh();
  const bool has_news = done_.entry < manifest().last_number();
  load_listed();
  if (done_ != saved_ && Clock::now() >= next_save_) {
    save();
    watch_parts();
  }
  return has_news;
}

void Loader::load_listed() {
  if (status_.waiting == 0) status_.waiting_since = Clock::now();
  for (; counted_ < manifest().last_number(); ++counted_) {
    const BatchFile* const file = manifest().entry(counted_ + 1).batch();
    ++status_.waiting;
    status_.waiting_bytes += file != nullptr ? file->bytes : 0;
  }
  report();
  while (done_.entry < manifest().last_number()) {
    const Entry& next = manifest().entry(done_.entry + 1);
    if (next.batch() != nullptr) {
      load_batches();
    } else {
      apply_step(next);
    }
    report();
  }
}

void Loader::load_batches() {
  std::span<const Entry> round = std::span(manifest().entries).subspan(done_.entry - manifest().pruned);
  std::size_t count = 0;
  for (std::uint64_t bytes = 0; count < std::min(round.size(), kRoundBatches) &&
                                round[count].batch() != nullptr && bytes < kRoundBytes;) {
    bytes += round[count++].batch()->bytes;
  }
  const bool more_follow = count < round.size();
  round = round.first(count);
  inserter_.insert(round);
  for (const Entry& entry : round) advance_to(entry);
  if (more_follow) save();
}

void Loader::apply_step(const Entry& step) {
  const std::vector<Statement> statements = step_statements(options_.target, manifest(), step);
  const auto first = [&](std::size_t count) {
    return std::span(statements).first(std::min(count, statements.size()));
  };
  if (done_.statement > 0 && fingerprint(first(done_.statement)) != done_.fingerprint) {
    throw Error(fmt::format("a change to {} was left half done by a run with other statements",
                            options_.target.table(step.table)),
                "Finish it with the walsift and the --cluster that began it.");
  }
  for (std::uint32_t i = done_.statement; i < statements.size(); ++i) {
    if (statements[i].changes_something) save();
    execute(statements[i], step);
    if (!statements[i].changes_something) continue;
    done_.statement = i + 1;
    done_.fingerprint = fingerprint(first(i + 1));
  }
  advance_to(step);
  save();
}

void Loader::execute(const Statement& statement, const Entry& step) {
  try {
    if (statement.changes_something) {
      client_.change(statement.sql, statement.unless);
    } else {
      client_.run(statement.sql);
    }
  } catch (const ClickHouseError& error) {
    const std::string place = fmt::format("{} at {}", options_.target.table(step.table), step.lsn.text());
    if (error.code() == ClickHouseError::kThrown && !statement.problem.empty())
      throw Error(place, statement.problem, statement.remedy);
    throw Error(place, error.cause(), error.remedy());
  }
}

void Loader::advance_to(const Entry& entry) {
  done_ = {.entry = entry.number, .fingerprint = fingerprint(entry), .lsn = entry.lsn};
  --status_.waiting;
  status_.lsn = std::max(status_.lsn, entry.lsn);
  if (const BatchFile* const file = entry.batch()) {
    ++status_.batches;
    status_.rows += file->rows;
    status_.bytes += file->bytes;
    status_.waiting_bytes -= file->bytes;
  } else {
    ++status_.steps;
  }
}

void Loader::report() {
  if (options_.on_progress) options_.on_progress(status_);
}

void Loader::save() {
  if (done_ == saved_) return;
  ledger_.write(manifest().id, done_);
  saved_ = done_;
  next_save_ = Clock::now() + kSaveInterval;
  prune();
}

// The files go first, as the export's writer forgets the names of what is marked as pruned.
void Loader::prune() {
  if (!options_.prune) return;
  bool any = false;
  for (pruned_ = std::max(pruned_, manifest().pruned); pruned_ < saved_.entry; ++pruned_) {
    const Entry& entry = manifest().entry(pruned_ + 1);
    if (entry.batch() == nullptr) continue;
    remove_file(folder_.batch(entry));
    any = true;
  }
  if (any) folder_.set_pruned(pruned_);
}

// Each insert makes a part. Waiting makes them fewer and larger, long before the server would refuse any.
void Loader::watch_parts() {
  constexpr std::int64_t kHealthyParts = 50;
  constexpr auto kPausePerPart = 20ms, kLongestPause = 5000ms;
  const std::string parts =
      client_.run(fmt::format("SELECT ifNull(max(active_parts), 0) FROM system.tables WHERE database = {} "
                              "AND startsWith(comment, {}) "
                              "FORMAT TabSeparated",
                              sql::text(options_.target.database), sql::text(kOwnerPrefix)));
  const std::int64_t excess = std::strtoll(parts.c_str(), nullptr, 10) - kHealthyParts;
  pause_ = std::clamp<std::chrono::milliseconds>(excess * kPausePerPart, 0ms, kLongestPause);
}

}  // namespace walsift
