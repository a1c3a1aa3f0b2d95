// The records that a hot standby needs: locks and running transactions.
#pragma once

#include "pg/record/packed.h"
#include "pg/record/record.h"

namespace walsift {

enum class StandbyOp : std::uint8_t { kLock = 0x00, kRunningXacts = 0x10, kInvalidations = 0x20 };

constexpr StandbyOp standby_op(std::uint8_t info) { return static_cast<StandbyOp>(info & 0xF0); }

// xl_standby_lock: an ACCESS EXCLUSIVE lock.
struct StandbyLock {
  Xid xid;
  Oid database;
  Oid relation;
};

inline Packed<StandbyLock> parse_standby_locks(const Record& record) {
  ByteCursor in(record.main());
  return Packed<StandbyLock>::counted(in, "locks");
}

// xl_running_xacts
struct RunningXacts {
  bool subxids_overflowed = false;
  Xid next_xid{};
  Xid oldest_running_xid{};
  Xid latest_completed_xid{};
  Packed<Xid> xids;
  Packed<Xid> subxids;
};

inline RunningXacts parse_running_xacts(const Record& record) {
  ByteCursor in(record.main());
  RunningXacts running;
  const auto xids = in.read<std::uint32_t>("transaction count");
  const auto subxids = in.read<std::uint32_t>("subtransaction count");
  running.subxids_overflowed = read_bool(in, "overflow flag");
  in.align(4);
  running.next_xid = in.read<Xid>("next xid");
  running.oldest_running_xid = in.read<Xid>("oldest running xid");
  running.latest_completed_xid = in.read<Xid>("latest completed xid");
  running.xids = {in, xids, "transactions"};
  running.subxids = {in, subxids, "subtransactions"};
  return running;
}

}  // namespace walsift
