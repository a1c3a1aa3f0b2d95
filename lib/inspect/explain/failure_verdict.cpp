#include <fmt/core.h>

#include "base/human.h"
#include "inspect/explain/commands.h"
#include "inspect/explain/gentle_remedies.h"

namespace walsift {
namespace {

using Outcome = Verdict::Outcome;
using Role = Actor::Role;
using Cause = Failure::Cause;

std::string actor_text(const Actor& actor) {
  if (actor.subscribes())
    return actor.name.empty() ? "a subscription" : fmt::format("subscription \"{}\"", actor.name);
  return actor.name.empty() ? "a consumer of this server's WAL"
                            : fmt::format("the consumer of slot \"{}\"", actor.name);
}

Verdict judge_copy(const Failure& failure) {
  const Actor& actor = failure.actor;
  if (actor.table == kAllSequences) {
    return {
        .code = "sequence-copy-failing",
        .message = actor_text(actor) + " fails to copy its sequences; its tables are not held up by that",
        .remedy =
            "Give the sequences that the message names the publisher's definition, or the grant that they "
            "lack. For one that the publisher has dropped, run ALTER SUBSCRIPTION ... REFRESH PUBLICATION. "
            "The copy starts again by itself."};
  }
  Verdict verdict{
      .code = "table-copy-failing",
      .message = fmt::format("{} fails to make its first copy of {}, which gets no changes until it succeeds",
                             actor_text(actor), actor.table.empty() ? "a table" : '"' + actor.table + '"'),
      .remedy =
          "Mend what the message names. The copy starts again by itself, and its slot holds WAL on "
          "the publisher meanwhile."};
  if (const char* const remedy = setup_remedy(failure.entry.message)) {
    verdict.remedy = remedy;
  } else if (const char* const relief = hindrance_remedy(failure.entry.message)) {
    verdict.remedy = relief;
  } else if (failure.cause == Cause::kConnection) {
    verdict.remedy = streaming_remedy(failure.entry.message, "the subscription's connection");
  } else if (mentions(failure.entry.message, "violates unique constraint")) {
    verdict.remedy =
        "The copy adds to the rows that the subscriber's table has. Remove those that the publisher has too, "
        "and it starts again by itself.";
    if (actor.name.empty() || actor.table.empty()) return verdict;
    verdict.remedy += " If none of its rows matters, this empties the table on the subscriber.";
    verdict.commands = empty_table_commands(actor.name, actor.table);
  }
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

Verdict judge_unclassified(const Evidence& known, const Failure& failure) {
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

Verdict judge_connection(const Failure& failure) {
  const std::string& message = failure.entry.message;
  Verdict verdict{.code = "cannot-stream",
                  .message = actor_text(failure.actor) + " cannot stream",
                  .remedy = streaming_remedy(message, "its connection string")};
  if (failure.actor.role >= Role::kDecoder &&
      find_pattern("replication slot \"{}\" does not exist", message)) {
    verdict.remedy +=
        " A new logical slot sends nothing that was committed before it was made. Copy the tables afresh, or "
        "fill the gap with `walsift rows ARCHIVE --catalog FILE`, from the subscriber's remote_lsn in "
        "pg_replication_origin_status as --start to the new slot's position as --end.";
  }
  return verdict;
}

Verdict judge_cause(const Evidence& known, const Failure& failure) {
  const Actor& actor = failure.actor;
  if (actor.role == Role::kCopier && failure.cause < Cause::kLockWait) return judge_copy(failure);
  const char* const relief = hindrance_remedy(failure.entry.message);
  if (relief != nullptr && actor.role >= Role::kDecoder) {
    return {.code = "replication-hindered",
            .message = "the process for " + actor_text(actor) + " fails for a cause that is not in the data",
            .remedy = std::string(relief) +
                      " The next try then succeeds, and nothing is lost. Skip no transaction."};
  }
  switch (failure.cause) {
    case Cause::kPublication: return judge_publication(failure);
    case Cause::kDecoding: return judge_decoding(known, failure);
    case Cause::kIdentity: return judge_identity(failure);
    case Cause::kTimeout: return judge_timeout(failure);
    case Cause::kLockWait:
      return {.code = "replay-blocked",
              .message = actor_text(actor) + " waits for a lock on the subscriber",
              .remedy = "End the transaction that holds the lock."};
    case Cause::kConnection: return judge_connection(failure);
    case Cause::kRestarts:
      return {.code = "consumer-restarts",
              .message = fmt::format("{} has started {} in a row at one place", actor_text(actor),
                                     count_text(failure.count, "time")),
              .remedy = "That is how a subscriber that fails looks from here. Give its own log."};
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
      failure.cause <= Cause::kRestarts || mentions(failure.entry.message, "exist on the publisher");
  const bool only_warns = failure.cause == Cause::kOther && failure.entry.severity == "WARNING" &&
                          failure.actor.table != kAllSequences;
  // A physical sender does not log that its standby has come back.
  if (failure.stale || may_be_meant || only_warns ||
      (times_out && failure.count == 1 && failure.actor.role == Role::kSender))
    return Outcome::kUndecided;
  // A copy logs its success, and a loop of timeouts spends all its time in retries.
  const bool retry_proves_nothing = failure.actor.role == Role::kCopier || (times_out && failure.count > 1);
  return failure.retried && !retry_proves_nothing ? Outcome::kUndecided : Outcome::kProblem;
}

Verdict judge_failure(const Evidence& known, const Failure& failure) {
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
