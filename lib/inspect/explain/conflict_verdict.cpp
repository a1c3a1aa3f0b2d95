#include <fmt/core.h>

#include "base/human.h"
#include "inspect/explain/commands.h"
#include "rows/source/backup_choice.h"

namespace walsift {
namespace {

constexpr const char* kMendOrSkip =
    "Mend the subscriber's data or table so that the change applies. Or run this on the subscriber, which "
    "then "
    "loses every change of that transaction.";

// A context that is pasted alone is taken at its word.
bool is_about_data(std::string_view message) {
  return mentions(message, " violates ") || mentions(message, "conflict detected") || message.empty() ||
         message.starts_with("processing remote data");
}

// From 15 on, the context names the transaction: by xid alone while it is still being streamed.
void judge_named_transaction(const Evidence& known, const Failure& failure, const Clue& named,
                             Verdict& verdict) {
  const Xid xid{static_cast<std::uint32_t>(named.number)};
  verdict.message = fmt::format("the subscriber cannot apply transaction {}", named.number);
  verdict.lsn = named.lsn;
  const auto found = named.lsn ? transaction_ending_at(known, *named.lsn) : transaction_with_xid(known, xid);
  if (found && found->xid == xid) {
    name_transaction(verdict, *found);
  } else {
    verdict.message += kNotArchived;
  }
  if (!verdict.lsn) return;
  if (failure.count == 1 && !is_about_data(failure.entry.message)) {
    verdict.remedy = "It has failed once, and tries again. Skip no transaction for an error that may pass.";
    return;
  }
  verdict.remedy = kMendOrSkip;
  verdict.commands = skip_commands(failure.actor.name, named.name, *verdict.lsn);
}

void judge_quoted_row(const Evidence& known, const Failure& failure, Verdict& verdict) {
  constexpr std::size_t kMaxCandidates = 100;
  if (!has_source(known.source, known.archive)) {
    verdict.remedy +=
        " To find the transaction by the values in the log, give the publisher's archive, and a "
        "snapshot of it with --catalog.";
    return;
  }
  RowWriters writers;
  try {
    writers = find_row_writers(known, failure.entry);
  } catch (const Error& error) {
    verdict.remedy +=
        fmt::format(" The transaction cannot be looked for: {}. {}", error.summary(), error.remedy());
    return;
  }
  if (writers.found.empty()) {
    verdict.message += kNotArchived;
    return;
  }
  if (writers.found.size() == 1) {
    verdict.message = fmt::format("the subscriber cannot apply {}transaction {}",
                                  writers.complete ? "" : "values that the archive has in ",
                                  raw(writers.found.front().xid));
    name_transaction(verdict, writers.found.front());
  } else {
    verdict.message = fmt::format(
        "the subscriber cannot apply one of {} that write those values, from {} to {}: the first that "
        "commits after "
        "its remote_lsn in pg_replication_origin_status",
        count_text(writers.found.size(), "transaction"), writers.found.front().end.text(),
        writers.found.back().end.text());
  }
  // Moving an origin passes all before that place, so the culprit must not be one that the search has missed.
  if (!writers.complete || failure.actor.name.empty() || writers.found.size() > kMaxCandidates) return;
  verdict.remedy = std::string(kMendOrSkip) +
                   " If the last query gives no row, the subscriber is at another transaction: ask again "
                   "once more WAL is archived.";
  verdict.commands = advance_origin_commands(failure.actor.name, writers.found, writers.start);
}

}  // namespace

Verdict judge_conflict(const Evidence& known, const Failure& failure) {
  Verdict verdict{.code = "subscriber-conflict",
                  .message = "the subscriber cannot apply a transaction",
                  .remedy = "Mend the subscriber's data or table so that the change applies.",
                  .timeline = known.intended()};
  // The apply worker's is the outermost context, and so the last.
  const LogEntry& error = failure.entry;
  const std::string_view all = error.context.empty() ? error.message : error.context;
  const std::string_view context = all.substr(std::min(all.rfind("processing remote data for"), all.size()));
  const std::string pattern = "replication origin \"{name}\" during {} in transaction {number}";
  auto named = find_pattern(pattern + ", finished at {lsn}", context);
  if (!named) named = find_pattern(pattern, context);
  if (named) {
    judge_named_transaction(known, failure, *named, verdict);
  } else if (quotes_row(error)) {
    judge_quoted_row(known, failure, verdict);
  }
  return verdict;
}

}  // namespace walsift
