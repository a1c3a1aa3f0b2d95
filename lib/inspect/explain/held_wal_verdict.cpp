#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/human.h"
#include "inspect/explain/commands.h"
#include "pg/record/standby.h"
#include "pg/record/xact.h"
#include "pg/time.h"
#include "wal/reader.h"

namespace walsift {
namespace {

// initdb's max_wal_size: 1 GB, with the usual segments.
constexpr std::uint64_t kMuchInSegments = 64;

// What the WAL that a slot holds says about why it is held.
struct HeldWal {
  struct Open {
    Lsn first;
    std::optional<std::string> gid;  // if it is prepared
  };

  std::map<Xid, Open> open;                // transactions that have not ended
  std::optional<Timestamp> waiting_since;  // the first commit that the consumer has not confirmed
  std::uint64_t waiting_commits = 0;       // in a logical slot's database
  bool has_more_to_send = false;           // a logical message or a prepared transaction waits there
  bool complete = false;

  void add(const RawRecord& raw, const Major& major, const ReplicationSlot& slot) {
    const bool begins = raw.xid() != Xid{} && open.try_emplace(raw.xid(), Open{raw.lsn}).second;
    if (!begins && raw.rmgr() != Rmgr::kTransaction && raw.rmgr() != Rmgr::kStandby &&
        raw.rmgr() != Rmgr::kLogicalMessage)
      return;
    Record record;
    record.decode(raw, major);
    // A server shows only top transactions, which may have written nothing but through their savepoints.
    if (const auto top = record.top_xid()) open.try_emplace(*top, Open{raw.lsn});
    if (raw.rmgr() == Rmgr::kTransaction) {
      add_transaction_record(record, slot);
    } else if (raw.rmgr() == Rmgr::kLogicalMessage) {
      note_sendable(read_at<Oid>(record.main(), 0, "database"), raw.lsn, slot);
    } else if (raw.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts) {
      // A crash ends transactions without a record.
      const Xid oldest = parse_running_xacts(record).oldest_running_xid;
      std::erase_if(open, [&](const auto& entry) {
        return static_cast<std::int32_t>(walsift::raw(entry.first) - walsift::raw(oldest)) < 0;
      });
    }
  }

  void note_sendable(Oid database, Lsn lsn, const ReplicationSlot& slot) {
    has_more_to_send |= database == slot.database && lsn >= slot.confirmed.value_or(Lsn{});
  }

  void add_transaction_record(const Record& record, const ReplicationSlot& slot) {
    const Lsn lsn = record.lsn();
    const XactOp op = xact_op(record.info());
    if (op == XactOp::kAssignment) open.try_emplace(parse_xact_assignment(record).top, Open{lsn});
    if (op == XactOp::kPrepare) {
      const XactPrepare prepare = parse_xact_prepare(record);
      open.try_emplace(prepare.xid, Open{lsn}).first->second.gid = prepare.gid;
      note_sendable(prepare.database, lsn, slot);
    }
    if (!is_commit(op) && !is_abort(op)) return;
    const XactEnd end = parse_xact_end(record);
    open.erase(end.xid);
    for (const Xid subxid : end.subxids) open.erase(subxid);
    if (!is_commit(op) || lsn < slot.confirmed.value_or(Lsn{})) return;
    if (!waiting_since) waiting_since = end.time;
    if (end.database == slot.database) ++waiting_commits;
  }
};

// The slot itself keeps that WAL in pg_wal. A running server may change the files meanwhile.
HeldWal read_held_wal(const Evidence& known, const DataDirectory& server, const ReplicationSlot& slot,
                      Lsn from) {
  HeldWal held;
  try {
    const Archive wal({.paths = {server.path}});
    RecordReader reader(wal, {.lineage = wal.lineage(server.timeline), .start = from, .end = server.wal_end},
                        known.pool);
    while (const auto chunk = reader.next()) {
      for (const RawRecord& raw : chunk->records) held.add(raw, *wal.identity().major, slot);
      if (!slot.logical && held.waiting_since) return held;
    }
  } catch (const Error&) {
    return held;
  }
  held.complete = true;
  return held;
}

void blame_transaction(Xid xid, const HeldWal::Open& open, Verdict& verdict) {
  verdict.message += fmt::format("its consumer keeps up, but transaction {} has been {} since {}", raw(xid),
                                 open.gid ? "open, and is prepared," : "open", open.first.text());
  if (open.gid) {
    verdict.remedy = fmt::format(
        "Ask the program that prepared it how it must end, as other servers may have committed their parts. "
        "Then run `{}` or `{}` in the database that this shows.",
        end_prepared_command("COMMIT", *open.gid), end_prepared_command("ROLLBACK", *open.gid));
    verdict.commands = show_prepared_commands(*open.gid);
  } else {
    verdict.remedy = "Commit that transaction, or roll it back as below.";
    verdict.commands = {fmt::format(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid = '{}';", raw(xid))};
  }
  verdict.remedy += " The slot then moves on by itself, and the checkpoint after that frees the WAL.";
}

void blame_consumer(const ReplicationSlot& slot, const HeldWal& held, Lsn checkpoint, Verdict& verdict) {
  verdict.message +=
      "its consumer has confirmed nothing" +
      (held.waiting_since ? " that was committed from " + timestamp_text(*held.waiting_since) + " on"
                          : " since");
  if (slot.logical && held.complete && held.waiting_commits == 0) {
    verdict.message += ", and all that WAL has no commit in the slot's database";
    verdict.remedy = "Some consumers confirm only when they get a change: turn on their heartbeat.";
    if (held.has_more_to_send) return;
    verdict.remedy += " While the slot is not in use, this frees the WAL and passes over no commit.";
    verdict.commands = advance_slot_commands(slot.name, checkpoint);
    return;
  }
  if (slot.logical && held.complete)
    verdict.message += fmt::format("; {} wait", count_text(held.waiting_commits, "commit"));
  verdict.remedy =
      "If pg_replication_slots shows it active, the consumer is slow or stuck: give its log to `walsift "
      "explain`. If "
      "not, start the consumer, or drop the slot with pg_drop_replication_slot() if that is gone for good. "
      "max_slot_wal_keep_size bounds what a slot may hold.";
}

}  // namespace

std::optional<Verdict> judge_held_wal(const Evidence& known) {
  if (!known.server || known.server->slots.empty()) return std::nullopt;
  const DataDirectory& server = *known.server;
  const auto holds_from = [](const ReplicationSlot& slot) {
    return slot.lost ? kMaxLsn : slot.restart.value_or(kMaxLsn);
  };
  const ReplicationSlot& slot = *std::ranges::min_element(server.slots, {}, holds_from);
  // Slots are saved at checkpoints, so one that keeps up may seem to hold all WAL since the last.
  const std::uint64_t much = kMuchInSegments * server.segment_size;
  const auto is_far_back = [&](Lsn lsn, std::uint64_t bytes) {
    return lsn < server.redo && server.redo - lsn >= bytes;
  };
  const Lsn from = holds_from(slot);
  if (!is_far_back(from, much)) return std::nullopt;

  const HeldWal held = read_held_wal(known, server, slot, from);
  Verdict verdict{.code = "slot-holds-wal",
                  .message = fmt::format("the slot \"{}\" holds back {} of WAL: ", slot.name,
                                         size_text(server.wal_end - from)),
                  .lsn = from};
  // Of equals this takes the lowest xid, and so a transaction rather than its savepoint.
  const auto oldest =
      std::ranges::min_element(held.open, {}, [](const auto& entry) { return entry.second.first; });
  if (is_far_back(slot.confirmed.value_or(from), much / 2)) {
    blame_consumer(slot, held, server.redo, verdict);
  } else if (held.complete && oldest != held.open.end() && is_far_back(oldest->second.first, much / 2)) {
    blame_transaction(oldest->first, oldest->second, verdict);
  } else {
    verdict.outcome = Verdict::Outcome::kUndecided;
    verdict.message += "its consumer keeps up, and no transaction that is still open explains it";
    verdict.remedy =
        "A slot moves on some time after a long transaction. Ask again after the next checkpoint.";
  }
  return verdict;
}

}  // namespace walsift
