#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/human.h"
#include "inspect/explain/commands.h"

namespace walsift {
namespace {

using Outcome = Verdict::Outcome;
using Role = Actor::Role;
using Cause = Failure::Cause;

// Errors that every later change would meet too, so that skipping one is no remedy.
constexpr auto kSetupRemedies = std::to_array<std::pair<std::string_view, const char*>>({
    {"target relation \"{}\" does not exist", "Create that table on the subscriber: DDL is not replicated."},
    {"is missing {}replicated column",
     "Add the publisher's columns to the subscriber's table: DDL is not replicated."},
    {"has neither REPLICA IDENTITY index nor PRIMARY KEY",
     "Give the subscriber's table the publisher's key."},
    {"publisher did not send replica identity column",
     "Give the subscriber's table the same key or replica identity as the publisher's."},
    {"incompatible generated column",
     "Make that column an ordinary one on the subscriber: ALTER ... DROP EXPRESSION."},
    {"permission denied",
     "Grant what the message names: the subscription's owner writes on the subscriber, and its connection's "
     "user reads "
     "on the publisher."},
    {"row-level security", "Let a role that bypasses row security own the subscription."},
    {"all replication slots are in use",
     "Raise max_replication_slots on the publisher, or drop unused slots. Each copy of a table needs one for "
     "itself."},
    {"could not find free replication state",
     "Raise max_replication_slots (from 18 on, max_active_replication_origins) on the subscriber, and "
     "restart it."},
});

const char* setup_remedy(std::string_view message) {
  for (const auto& [pattern, remedy] : kSetupRemedies) {
    if (find_pattern(pattern, message)) return remedy;
  }
  return nullptr;
}

std::string actor_text(const Actor& actor) {
  if (actor.subscribes())
    return actor.name.empty() ? "a subscription" : fmt::format("subscription \"{}\"", actor.name);
  return actor.name.empty() ? "a consumer of this server's WAL"
                            : fmt::format("the consumer of slot \"{}\"", actor.name);
}

Verdict judge_copy(const Failure& failure) {
  const Actor& actor = failure.actor;
  Verdict verdict{
      .code = "table-copy-failing",
      .message = fmt::format("{} fails to make its first copy of {}, which gets no changes until it succeeds",
                             actor_text(actor), actor.table.empty() ? "a table" : '"' + actor.table + '"'),
      .remedy =
          "Mend what the message names. The copy starts again by itself, and its slot holds WAL on "
          "the publisher meanwhile."};
  if (const char* const remedy = setup_remedy(failure.entry.message)) {
    verdict.remedy = remedy;
  } else if (failure.cause == Cause::kConnection) {
    verdict.remedy = streaming_remedy(failure.entry.message, "the subscription's connection");
  } else if (mentions(failure.entry.message, "violates unique constraint")) {
    verdict.remedy =
        "The copy adds to the rows that the subscriber's table has. Remove those that the publisher has too, "
        "and it "
        "starts again by itself.";
    if (actor.name.empty() || actor.table.empty()) return verdict;
    verdict.remedy += " If none of its rows matters, this empties the table on the subscriber.";
    verdict.commands = empty_table_commands(actor.name, actor.table);
  }
  return verdict;
}

Verdict judge_publication(const Failure& failure) {
  const LogEntry& entry = failure.entry;
  const auto change =
      find_pattern("slot \"{name}\", output plugin {} associated LSN {lsn}", entry.message + entry.context);
  Verdict verdict{
      .code = "publication-missing",
      .message =
          "a subscription asks for a publication that the publisher lacks, or lacked when a change "
          "was written",
      .remedy =
          "If another was meant, name it with `ALTER SUBSCRIPTION ... SET PUBLICATION`. Otherwise create it, "
          "and "
          "run `ALTER SUBSCRIPTION ... REFRESH PUBLICATION`, which copies the tables that are new to the "
          "subscription."};
  if (entry.message.starts_with("skipped loading")) {
    verdict.message += "; such changes are passed over";
    verdict.remedy += " Copy any others afresh, or fill their gap.";
  } else if (change) {
    verdict.remedy +=
        " A new publication does not reach back, so also run this on the publisher while the slot is not in "
        "use. "
        "It passes over all changes so far: copy the other tables afresh, or fill their gap.";
    verdict.commands = advance_slot_commands(change->name, std::nullopt);
  }
  if (!change || !change->lsn) return verdict;
  verdict.lsn = change->lsn;
  verdict.remedy += fmt::format(" `walsift rows ARCHIVE --catalog FILE --start {}` lists what is missed.",
                                change->lsn->text());
  return verdict;
}

Verdict judge_timeout(const Failure& failure) {
  const bool loops = failure.count > 1;
  return {
      .code = "replication-timeout",
      .message = fmt::format(
          "{} has timed out {}", actor_text(failure.actor),
          loops ? count_text(failure.count, "time") + " in a row, and each time starts over" : "once"),
      .remedy =
          "One side was silent for too long: while it decoded or applied a large transaction, waited for a "
          "lock, or lost the network. Raise wal_receiver_timeout on the receiving server and "
          "wal_sender_timeout on the sending one, and reload both. "
          "`walsift top ARCHIVE --by transaction` shows the large transactions."};
}

Verdict judge_identity(const Failure& failure) {
  const std::string& table = failure.actor.table;
  const std::string& detail = failure.entry.detail;
  Verdict verdict{.code = "replica-identity",
                  .message = fmt::format("the publisher refuses updates and deletes of \"{}\": ", table)};
  if (mentions(detail, "Column list")) {
    verdict.message += "a publication's column list lacks a column of its replica identity";
    verdict.remedy =
        "Add the key's columns to the list with `ALTER PUBLICATION ... SET TABLE`, naming its other tables "
        "too. REPLICA "
        "IDENTITY FULL fits no list, so use the key or an index. This shows the lists.";
    verdict.commands = list_publications_commands(table);
  } else if (mentions(detail, "generated columns")) {
    verdict.message += "its replica identity has a generated column that is not published";
    verdict.remedy =
        "Set publish_generated_columns = stored on the publication, or choose another replica identity.";
  } else {
    const bool filtered = mentions(detail, "WHERE");
    verdict.message += filtered ? "a publication's row filter uses a column outside its replica identity"
                                : "it is published, but has no replica identity";
    verdict.remedy =
        filtered ? "Filter by key columns only, or make a unique index that has the filter's columns the "
                   "replica identity."
                 : "Give it a primary key.";
    verdict.remedy +=
        " Or, unless it is published with a column list, run this on the publisher, which then logs "
        "whole old rows.";
    verdict.commands = full_identity_commands(table);
  }
  return verdict;
}

Verdict judge_unclassified(const Case& known, const Failure& failure) {
  const LogEntry& entry = failure.entry;
  const bool applies = failure.actor.role == Role::kApplier;
  if (const char* const remedy = applies ? setup_remedy(entry.message) : nullptr) {
    return {.code = "subscriber-setup",
            .message = actor_text(failure.actor) + " cannot apply changes to the subscriber as it is set up",
            .remedy = std::string(remedy) + " The worker then goes on by itself, and loses nothing."};
  }
  if (applies && (mentions(entry.message + entry.context, "processing remote data") ||
                  mentions(entry.message, " violates ")))
    return judge_conflict(known, failure);
  return {.code = "replication-error",
          .message = (failure.actor.role == Role::kUnknown ? "a recovery or replication process"
                                                           : "the process for " + actor_text(failure.actor)) +
                     (entry.severity == "WARNING" ? " has warned" : " has failed") +
                     ", and nothing later shows that it got past that",
          .remedy =
              "Mend what the message names; walsift does not know this error. The log of the server at the "
              "other end may say more."};
}

Verdict judge_cause(const Case& known, const Failure& failure) {
  const Actor& actor = failure.actor;
  if (actor.role == Role::kCopier && failure.cause < Cause::kLockWait) return judge_copy(failure);
  switch (failure.cause) {
    case Cause::kPublication: return judge_publication(failure);
    case Cause::kDecoding: return judge_decoding(known, failure);
    case Cause::kIdentity: return judge_identity(failure);
    case Cause::kTimeout: return judge_timeout(failure);
    case Cause::kLockWait:
      return {.code = "replay-blocked",
              .message = actor_text(actor) + " waits for a lock on the subscriber",
              .remedy = "End the transaction that holds the lock."};
    case Cause::kConnection:
      return {.code = "cannot-stream",
              .message = actor_text(actor) + " cannot stream",
              .remedy = streaming_remedy(failure.entry.message, "its connection string")};
    case Cause::kDisabled:
      return {
          .code = "subscription-disabled",
          .message = actor_text(actor) + " was disabled, and its slot holds WAL on the publisher meanwhile",
          .remedy = "Enable it, or drop it."};
    default: return judge_unclassified(known, failure);
  }
}

}  // namespace

Outcome outcome_of(const Failure& failure) {
  const bool times_out = failure.cause == Cause::kTimeout;
  // A drop or a CREATE PUBLICATION that followed would not be in the log.
  const bool may_be_meant =
      failure.cause == Cause::kDisabled || mentions(failure.entry.message, "exist on the publisher");
  const bool only_warns = failure.cause == Cause::kOther && failure.entry.severity == "WARNING";
  // A physical sender does not log that its standby has come back.
  if (failure.stale || may_be_meant || only_warns ||
      (times_out && failure.count == 1 && failure.actor.role == Role::kSender))
    return Outcome::kUndecided;
  // A copy logs its success, and a loop of timeouts spends all its time in retries.
  const bool retry_proves_nothing = failure.actor.role == Role::kCopier || (times_out && failure.count > 1);
  return failure.retried && !retry_proves_nothing ? Outcome::kUndecided : Outcome::kProblem;
}

Verdict judge_failure(const Case& known, const Failure& failure) {
  const LogEntry& entry = failure.entry;
  Verdict verdict = judge_cause(known, failure);
  verdict.outcome = outcome_of(failure);
  for (const std::string& part : {entry.message.empty() ? entry.context : entry.message, entry.detail}) {
    if (!part.empty()) verdict.messages.push_back(part);
  }
  if (failure.retried || failure.stale) {
    verdict.message +=
        failure.stale ? "; that was over an hour before the log ends" : "; it has started again since";
  }
  if (failure.retried && verdict.outcome == Outcome::kUndecided) {
    verdict.remedy =
        "It logs nothing if it succeeds, so look at pg_stat_subscription or pg_stat_replication. If it fails "
        "again, give "
        "the newer log.";
    verdict.commands.clear();
  }
  if (failure.disabled && failure.cause != Cause::kDisabled)
    verdict.remedy += " The subscription is disabled: enable it afterwards.";
  // The commands for a decoding error or a publication are for the publisher.
  if (failure.disabled && !failure.actor.name.empty() && failure.cause < Cause::kDecoding) {
    const std::string enable = enable_command(failure.actor.name);
    if (verdict.commands.empty() || verdict.commands.back() != enable) verdict.commands.push_back(enable);
  }
  return verdict;
}

}  // namespace walsift
