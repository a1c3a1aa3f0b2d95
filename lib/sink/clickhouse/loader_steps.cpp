// The parts of Loader that run the statements of a step, with the ledger written around them.

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/option_names.h"
#include "sink/clickhouse/distributed.h"
#include "sink/clickhouse/loader.h"
#include "sink/clickhouse/row_move.h"
#include "sink/export/file_merger.h"

namespace walsift {
namespace {

std::uint32_t fingerprint(std::span<const Statement> statements) {
  std::uint32_t crc = 0;
  for (const Statement& statement : statements) crc = extend_crc32c(crc, to_bytes(statement.sql));
  return crc;
}

std::string place_of_step(const Target& target, const Entry& step) {
  return fmt::format("{} at {}", target.table(step.table), step.lsn.text());
}

}  // namespace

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
  forget_busy_tables();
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
  next_idle_check_ = {};  // the step may have passed a TTL on
  save();
}

void Loader::run_plan(const Entry& step, bool may_strip) try {
  save();
  const StepContext context = context_of(step);
  if (const auto live = tables_.find(context.table())) {
    context.check_continues(*live);
    check_ttl(step.oid, context.table(), *live);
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

bool Loader::needs_swap(const Entry& entry) { return completes_draft(entry) && context_of(entry).has_draft; }

// From here on, nothing may be sent to the draft again: its name may stand for the old table.
void Loader::swap_draft(const Entry& entry) try {
  skip_merged_before(entry);
  reach(LedgerPosition::kSwapping, entry);
  for (bool done = false; !done;) done = run_observed(plan_swap(context_of(entry)));
  forget_busy_tables();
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

}  // namespace walsift
