#include "sink/clickhouse/loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/option_names.h"
#include "sink/clickhouse/deployment.h"
#include "sink/clickhouse/distributed.h"
#include "sink/clickhouse/markers.h"
#include "sink/clickhouse/row_move.h"
#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"
#include "sink/export/file_merger.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kSaveInterval = 2s;
// A round is what a crash can make us send again.
constexpr std::uint64_t kRoundBytes = 512 << 20;
constexpr std::size_t kRoundBatches = 50'000;  // enough to join several of each table, among thousands

// What a ledger without a chain says of its last entry.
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

std::string place_of_step(const Target& target, const Entry& step) {
  return fmt::format("{} at {}", target.table(step.table), step.lsn.text());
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
  insert_statements_.clear();
  lost_.clear();
  next_review_ = {};
  is_covered_ = false;
  may_meet_hashes_ = true;
  hashes_checked_ = 0;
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

// The others are checked before their next entry, under the name that they have then.
void Loader::check_idle_tables() {
  next_idle_check_ = Clock::now() + std::chrono::seconds(30);
  std::set<Oid> busy;
  for (const Entry& entry : manifest().after(done_.entry)) busy.insert(entry.oid);
  std::vector<std::string> names;
  std::vector<Oid> oids;
  for (const auto& [oid, table] : manifest().tables) {
    if (table.name.empty() || !table.first_marker || busy.contains(oid)) continue;
    names.push_back(table.name);
    oids.push_back(oid);
  }
  tables_.check_own(names, manifest().id, [&](std::size_t index, const TableDefinition& table) {
    check_markers(oids[index], names[index], table);
  });
}

// MODIFY TTL acts on the markers that are there before it can be mended.
void Loader::check_markers(Oid oid, const std::string& name, const TableDefinition& table) {
  const auto known = manifest().tables.find(oid);
  if (known == manifest().tables.end()) return;
  const std::optional<FirstMarker>& first = known->second.first_marker;
  if (!first || first->entry > done_.entry) return;
  const std::string quoted = options_.target.table(name);
  const auto query = query_for_exposed_rows(table, quoted, first->time);
  if (!query || client_.run(*query).empty()) return;
  ask_for_reload(
      oid, name,
      "its TTL has deleted deletion markers before the rows that they hide, which may have come back");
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
        ledger_.confirm();
      } else {
        read_ledger();
      }
      reader_->refresh();
      if (!is_covered_) cover_tables();
      check_earlier_hashes();
      if (done_.reached() == 0) succeed_earlier_export();
      if (Clock::now() >= next_idle_check_) check_idle_tables();
      const bool has_news = done_.entry < manifest().last_number();
      load_or_pass_over();
      if (done_.entry == manifest().last_number()) review_tables();
      if (done_ != saved_ && Clock::now() >= next_save_) {
        save();
        watch_parts();
      }
      if (last) save();
      return has_news;
    } catch (const BatchMismatch& mismatch) {
      reader_->refresh();
      if (!mismatch.is_outdated_by(manifest())) throw;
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
  check_earlier_hashes();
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
      advance_to(next, /*is_sent=*/false);
    } else if (next.batch() != nullptr && done_.statement == 0) {
      load_batches();
    } else {
      apply_step(next);
    }
    report();
  }
}

bool Loader::needs_swap(const Entry& entry) { return completes_draft(entry) && context_of(entry).has_draft; }

void Loader::load_batches() {
  const std::span<const Entry> rest = manifest().after(done_.entry);
  std::vector<std::string> tables;
  std::uint64_t bytes = 0;
  bool swaps = false;
  for (const Entry& entry : rest.first(std::min(rest.size(), kRoundBatches))) {
    if (entry.batch() == nullptr || bytes >= kRoundBytes || swaps || lost_.contains(entry.oid)) break;
    bytes += entry.batch()->bytes;
    tables.push_back(context_of(entry).table());
    swaps = needs_swap(entry);
  }
  const std::span<const Entry> round = rest.first(tables.size());
  tables_.prepare_for_rows(tables, manifest().id, [&](std::size_t index, const TableDefinition& table) {
    context_of(round[index]).check_continues(table);
    check_markers(round[index].oid, tables[index], table);
  });
  std::vector<std::string> statements;
  statements.reserve(tables.size());
  for (std::size_t i = 0; i < tables.size(); ++i)
    statements.push_back(insert_statement_of(tables[i], round[i].oid));
  inserter_.insert(round, statements);
  for (const Entry& entry : round) {
    if (swaps && &entry == &round.back()) swap_draft(entry);
    advance_to(entry);
  }
  if (swaps || round.size() < rest.size()) save();
}

// With no shards and no design it needs no definition, as the batch has the columns' names.
const std::string& Loader::insert_statement_of(const std::string& table, Oid oid) {
  if (const auto known = insert_statements_.find(table); known != insert_statements_.end())
    return known->second;
  const Target& target = options_.target;
  const auto record = manifest().tables.find(oid);
  const bool is_designed = record != manifest().tables.end() && record->second.layout;
  const std::optional<TableDefinition> live =
      target.shard.count > 1 || is_designed ? tables_.find(table) : TableDefinition();
  if (!live)
    throw server_error(client_.server(), ClickHouseError::kUnknownTable,
                       target.table(table) + " does not exist");
  return insert_statements_[table] = insert_statement(target, table, *live);
}

StepContext Loader::context_of(const Entry& entry) {
  const auto warn = [this, &entry](const std::string& text) {
    if (options_.on_warning) options_.on_warning(options_.target.table(entry.table) + ": " + text);
  };
  const bool may_have_draft = entry.refill != Refill::kNone || completes_draft(entry);
  return {.target = options_.target,
          .manifest = manifest(),
          .entry = entry,
          .find = [this](const std::string& name) { return tables_.find(name); },
          .find_by_deed = [this](const std::string& deed) { return tables_.find_by_deed(deed); },
          .warn = warn,
          .has_draft = may_have_draft && tables_.has_draft(aside_name(kDraftPrefix, entry)),
          .begun = done_.statement > 0,
          .ask = [this](const std::string& query) { return client_.run(query); }};
}

// The ledger counts statements towards the very next number. The batches in between come in later entries.
void Loader::skip_merged_before(const Entry& entry) {
  if (done_.entry + 1 == entry.number) return;
  done_.entry = entry.number - 1;
  done_.chain = chain_at(folder_, manifest(), done_.entry);
}

void Loader::apply_step(const Entry& step) {
  skip_merged_before(step);
  insert_statements_.clear();
  if (done_.statement != LedgerPosition::kSwapping) {
    if (done_.statement < LedgerPosition::kOffering && !RowMove::is_needed(context_of(step))) {
      run_plan(step);
    } else if (!move_rows(step)) {
      waits_for_shards_ = true;
      return;
    }
  }
  if (needs_swap(step)) swap_draft(step);
  run_observed(plan_distributed(context_of(step)));
  advance_to(step);
  save();
}

void Loader::run_plan(const Entry& step, bool may_strip) try {
  save();
  const StepContext context = context_of(step);
  if (const auto live = tables_.find(context.table())) {
    context.check_continues(*live);
    check_markers(step.oid, context.table(), *live);
  }
  StepPlan plan = plan_step(context);
  while (!run_observed(plan.observed)) plan = plan_step(context_of(step));
  if (!plan.counted.empty()) run_counted(plan.counted, step);
  if (std::holds_alternative<RenameStep>(step.action) || std::holds_alternative<DropStep>(step.action))
    tables_.forget();
} catch (Error& error) {
  if (const std::optional<Entry> bare = may_strip ? in_barest_design(step, manifest()) : std::nullopt)
    return run_plan(*bare, false);
  error.locate(place_of_step(options_.target, step));
  throw;
}

// From here on, nothing may be sent to the draft again: its name may stand for the old table.
void Loader::swap_draft(const Entry& entry) try {
  skip_merged_before(entry);
  reach(LedgerPosition::kSwapping, entry);
  for (bool done = false; !done;) done = run_observed(plan_swap(context_of(entry)));
  insert_statements_.clear();
  if (entry.batch() != nullptr) run_observed(plan_distributed(context_of(entry)));
} catch (Error& error) {
  error.locate(place_of_step(options_.target, entry));
  throw;
}

void Loader::reach(std::uint32_t stage, const Entry& entry) {
  done_.statement = stage;
  done_.fingerprint = 0;
  done_.chain = entry.chain;
  save();
}

// False if they must be planned anew.
bool Loader::run_observed(std::span<const Statement> statements) {
  if (std::ranges::any_of(statements, &Statement::changes_something)) tables_.forget();
  return std::ranges::all_of(statements, [this](const Statement& statement) { return execute(statement); });
}

void Loader::run_counted(std::span<const Statement> statements, const Entry& step) {
  if (done_.statement > statements.size() ||
      (done_.statement > 0 && fingerprint(statements.first(done_.statement)) != done_.fingerprint)) {
    throw Error("a change to it was left half done by a run with other statements",
                worded("Finish it with the walsift and the <cluster> that began it."));
  }
  for (std::uint32_t i = done_.statement; i < statements.size(); ++i) {
    if (statements[i].changes_something) save();
    execute(statements[i]);
    if (!statements[i].changes_something) continue;
    done_.statement = i + 1;
    done_.fingerprint = fingerprint(statements.first(i + 1));
    done_.chain = step.chain;
  }
}

bool Loader::execute(const Statement& statement) {
  try {
    if (statement.changes_something) {
      client_.change(statement.sql, statement.unless);
    } else {
      client_.execute(statement.sql);
    }
    return true;
  } catch (const ClickHouseError& error) {
    if (statement.problem.empty()) throw;
    if (statement.changes_something && !error.transient())
      throw Error(statement.problem + ": " + error.cause(), statement.remedy);
    if (error.code() != ClickHouseError::kThrown) throw;
    if (statement.remedy.empty()) return false;
    throw Error(statement.problem, statement.remedy);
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
  ledger_.write(done_, selection_checksum(manifest()));
  saved_ = done_;
  next_save_ = Clock::now() + kSaveInterval;
  prune();
}

void Loader::prune() { pruner_.note_saved(options_.target.shard.index, saved_.entry, manifest()); }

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
