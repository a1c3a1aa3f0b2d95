#include <fmt/core.h>

#include "inspect/explain/outlook.h"
#include "inspect/explain/verdict.h"
#include "pg/time.h"
#include "print/sql_quoting.h"
#include "rmgr/xact.h"
#include "wal/reader.h"

namespace walsift {
namespace {

struct FoundEnd {
  Xid xid;
  Timestamp time;
  bool committed;  // or else only prepared
};

std::optional<FoundEnd> transaction_ending_at(const Case& known, Lsn lsn) {
  const Lineage lineage = known.archive.lineage(known.timeline);
  if (known.archive.find_segment(lineage, lsn).copies.empty()) return std::nullopt;
  RecordReader reader(known.archive, {.lineage = lineage, .start = lsn, .end = lsn + 1}, known.pool);
  const auto chunk = reader.next();
  if (!chunk || chunk->records.front().rmgr() != Rmgr::kTransaction) return std::nullopt;
  Record record;
  record.decode(chunk->records.front(), *known.archive.identity().major);
  const XactOp op = xact_op(record.info());
  if (op == XactOp::kPrepare) {
    const XactPrepare prepare = parse_xact_prepare(record);
    return FoundEnd{prepare.xid, prepare.time, false};
  }
  if (!is_commit(op)) return std::nullopt;
  const XactEnd end = parse_xact_end(record);
  return FoundEnd{end.xid, end.time, true};
}

// A context that is pasted alone is taken at its word.
bool is_about_data(std::string_view message) {
  return message.find(" violates ") != std::string_view::npos ||
         message.find("conflict detected") != std::string_view::npos ||
         message.starts_with("processing remote data");
}

// A subscription's origin is called pg_OID, which lets psql look up a name that the log does not give.
std::string skip_command(const Trouble& conflict, Lsn lsn) {
  if (!conflict.subscription.empty()) {
    Buffer name;
    append_sql_name(name, conflict.subscription);
    return fmt::format("ALTER SUBSCRIPTION {} SKIP (lsn = '{}');", name.text(), lsn.text());
  }
  Buffer origin;
  append_sql_string(origin, conflict.clue.name);
  return fmt::format(
      "SELECT format('ALTER SUBSCRIPTION %I SKIP (lsn = %L)', subname, '{}') FROM pg_subscription WHERE "
      "'pg_' || oid = {} \\gexec",
      lsn.text(), origin.text());
}

// Whether the server has finished segments that the archive lacks.
bool has_stalled(const Case& known, const Outlook& outlook) {
  if (!known.server) return is_archiver_failing(known);
  return outlook.end < round_down(known.server->wal_end, known.archive.identity().segment_size);
}

}  // namespace

Verdict judge_conflict(const Case& known, const Trouble& conflict) {
  const Lsn lsn = conflict.clue.lsn.value_or(Lsn{});
  Verdict verdict{.code = "subscriber-conflict",
                  .message = fmt::format("the subscriber cannot apply transaction {}", conflict.clue.number),
                  .remedy =
                      "Mend the subscriber's data or table so that the change applies. Or run this on the "
                      "subscriber, which then loses every change of that transaction.",
                  .commands = {skip_command(conflict, lsn)},
                  .lsn = lsn,
                  .timeline = known.intended()};
  if (!conflict.repeated && !is_about_data(conflict.clue.message)) {
    verdict.outcome = Verdict::Outcome::kUndecided;
    verdict.message =
        fmt::format("the subscriber has failed once to apply transaction {}", conflict.clue.number);
    verdict.remedy =
        "It tries again unless the subscription is disabled. Skip no transaction for an error that may pass.";
    verdict.commands.clear();
  } else if (conflict.retried) {
    verdict.outcome = Verdict::Outcome::kUndecided;
    verdict.message = fmt::format("the subscriber has started again since it failed to apply transaction {}",
                                  conflict.clue.number);
    verdict.remedy =
        "It logs nothing if it succeeds, so look at pg_stat_subscription. If it fails again, give the newer "
        "log.";
    verdict.commands.clear();
  }
  const auto found = transaction_ending_at(known, lsn);
  if (found && raw(found->xid) == conflict.clue.number) {
    verdict.message += fmt::format(", which was {} on {}", found->committed ? "committed" : "prepared",
                                   timestamp_text(found->time));
    verdict.has_rows = found->committed;
  } else {
    verdict.message +=
        ", which this archive does not have: give the publisher's, once it has archived that segment";
  }
  return verdict;
}

Verdict judge_lost_slot(const Case& known, const ReplicationSlot& slot) {
  const auto from = slot.needs_from();
  Verdict verdict{.code = "slot-lost",
                  .message = fmt::format("the server has given up the replication slot \"{}\"", slot.name),
                  .lsn = from,
                  .timeline = known.intended()};
  if (!from) {
    verdict.remedy =
        "Drop it, and make it again. To learn whether the archive has what its consumer missed, give the "
        "log of the day when it was invalidated, or a standby's data directory.";
    return verdict;
  }
  if (known.server && known.server->system_id != known.archive.identity().system_id) {
    verdict.message += ", and this archive is another cluster's";
    verdict.remedy =
        "Drop it, and make it again. To learn whether what its consumer missed is archived, give the "
        "server's own archive.";
    return verdict;
  }
  const Outlook outlook = look_ahead(known.archive, known.intended(), *from, known.pool);
  verdict.fault = outlook.fault;
  if (!outlook.fault && outlook.begin <= *from && has_stalled(known, outlook)) {
    verdict.message +=
        fmt::format(", and the archive stops at {}, short of the server's WAL", outlook.end.text());
    verdict.remedy =
        "Get archiving going again, or add the data directory as a further operand, and ask again: a server "
        "keeps WAL in pg_wal until it is archived.";
    return verdict;
  }
  if (!outlook.serves(*from) || outlook.fault) {
    verdict.message += fmt::format(", and the archive does not have all the WAL from {} on", from->text());
    verdict.remedy = "Drop the slot. Rebuild a standby that used it, and copy a subscriber's tables afresh.";
    return verdict;
  }
  verdict.message +=
      fmt::format(", but the archive has its WAL from {} to {}", from->text(), outlook.end.text());
  verdict.remedy = "Drop the slot, and make it again.";
  if (!known.server)
    verdict.remedy += " Check with --data-dir that the archive is this server's, and keeps up with it.";
  if (!slot.confirmed) verdict.remedy += " A standby catches up once its restore_command reads this archive.";
  if (slot.confirmed || !known.server) {
    verdict.remedy += fmt::format(
        " What a logical consumer missed is in `walsift rows ARCHIVE --catalog FILE --start {}`. Move the "
        "start to where the "
        "consumer says that it stopped, and give the new slot's position as --end.",
        slot.confirmed.value_or(*from).text());
  }
  return verdict;
}

}  // namespace walsift
