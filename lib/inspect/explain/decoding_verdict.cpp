// Verdicts on a publisher that cannot get past a change.

#include <fmt/core.h>

#include "inspect/explain/commands.h"

namespace walsift {
namespace {

// The slot's name, and the change's position.
std::optional<Clue> failing_change(const LogEntry& entry) {
  return find_pattern("slot \"{name}\", output plugin {} associated LSN {lsn}",
                      entry.message + entry.context);
}

// Only a publisher's log has the command, as in: publication_names '"a","b"'
bool asks_for_several_publications(const LogEntry& entry) {
  const auto list = find_pattern("publication_names '{name}'", entry.statement);
  return list && mentions(list->name, ",");
}

// Moving a slot passes over all before that place, so the consumer must have had its chance to get that.
void advise_on_skipping(const LogEntry& entry, const std::string& slot, const FoundTransaction& failing,
                        Verdict& verdict) {
  verdict.remedy =
      "A change is decoded with its table and publication as they were then, so altering those helps only "
      "later changes. If the cause lies there, ";
  if (mentions(entry.message + entry.context, "\", in the stream_")) {
    verdict.remedy +=
        "the transaction must be passed over. It is being streamed ahead of its commit, and holds up those "
        "that commit before it: first run `ALTER SUBSCRIPTION ... SET (streaming = off)`, so that they "
        "arrive, and ask again.";
  } else if (mentions(entry.statement, "pg_logical_slot_")) {
    verdict.remedy += fmt::format(
        "first let the consumer get what lies before, with upto_lsn '{}', as a call that fails delivers "
        "nothing. After that, this makes it lose that one transaction.",
        (failing.previous + 1).text());
    verdict.commands = advance_read_slot_commands(slot, failing);
  } else {
    verdict.remedy +=
        "run this on the publisher while the slot is not in use. Its consumer then loses that transaction, "
        "and any earlier one that it has not yet received.";
    verdict.commands = advance_slot_commands(slot, failing.end);
  }
}

}  // namespace

Verdict judge_publication(const Failure& failure) {
  const LogEntry& entry = failure.entry;
  const auto change = failing_change(entry);
  Verdict verdict{.code = "publication-missing",
                  .message =
                      "a subscription asks for a publication that the publisher lacks, or lacked when a "
                      "change was written",
                  .remedy = "If another was meant, name it with `ALTER SUBSCRIPTION ... SET PUBLICATION`. ",
                  .lsn = change ? change->lsn : std::nullopt};
  const bool is_stuck = change && !entry.message.starts_with("skipped loading");
  if (is_stuck) {
    verdict.remedy +=
        "If the subscription has others, name only those, let it catch up, and then create and add this one: "
        "nothing is lost of their tables. ";
    if (asks_for_several_publications(entry)) {
      verdict.remedy.pop_back();
      return verdict;
    }
  }
  verdict.remedy +=
      "Otherwise create it, and run `ALTER SUBSCRIPTION ... REFRESH PUBLICATION`, which copies the tables "
      "that are new to the subscription.";
  if (is_stuck) {
    verdict.remedy +=
        " A new publication does not reach back, so in that case also run this on the publisher while the "
        "slot is not in use. It passes over all changes so far: copy the other tables afresh, or fill their "
        "gap.";
    verdict.commands = advance_slot_commands(change->name, std::nullopt);
  } else if (entry.message.starts_with("skipped loading")) {
    verdict.message += "; such changes are passed over";
    verdict.remedy += " Copy any others afresh, or fill their gap.";
  }
  if (verdict.lsn)
    verdict.remedy += fmt::format(" `walsift rows ARCHIVE --catalog FILE --start {}` lists what is missed.",
                                  verdict.lsn->text());
  return verdict;
}

Verdict judge_decoding(const Evidence& known, const Failure& failure) {
  Verdict verdict{
      .code = "decoding-error",
      .message = "the publisher fails to decode its WAL",
      .remedy =
          "Mend what the message names on the publisher. If that cannot be done, drop the slot or "
          "the subscription, make it again, and copy the tables afresh.",
      .timeline = known.intended()};
  const auto change = failing_change(failure.entry);
  if (!change || !change->lsn) return verdict;
  verdict.lsn = change->lsn;
  const auto found = transaction_writing_at(known, *change->lsn);
  if (!found) {
    verdict.message = fmt::format("the publisher fails to decode the change at {} for slot \"{}\"{}",
                                  change->lsn->text(), change->name, kNotArchived);
    return verdict;
  }
  verdict.message = fmt::format("the publisher fails to decode transaction {} for slot \"{}\"",
                                raw(found->xid), change->name);
  name_transaction(verdict, *found);
  advise_on_skipping(failure.entry, change->name, *found, verdict);
  return verdict;
}

}  // namespace walsift
