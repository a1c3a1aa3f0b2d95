// The records that commit, abort and prepare transactions.
#pragma once

#include <optional>
#include <string_view>

#include "pg/record/invalidation.h"
#include "pg/record/record.h"

namespace walsift {

enum class XactOp : std::uint8_t {
  kCommit = 0x00,
  kPrepare = 0x10,
  kAbort = 0x20,
  kCommitPrepared = 0x30,
  kAbortPrepared = 0x40,
  kAssignment = 0x50,
  kInvalidations = 0x60,  // 14 and later, at wal_level=logical
};

constexpr XactOp xact_op(std::uint8_t info) { return static_cast<XactOp>(info & 0x70); }
constexpr bool is_commit(XactOp op) { return op == XactOp::kCommit || op == XactOp::kCommitPrepared; }
constexpr bool is_abort(XactOp op) { return op == XactOp::kAbort || op == XactOp::kAbortPrepared; }

// xl_xact_stats_item, whose object id has 32 bits before 18 and 64 from then on.
class DroppedStats {
 public:
  struct Item {
    std::int32_t kind;
    Oid database;
    std::uint64_t object;
  };

  DroppedStats() = default;
  DroppedStats(ByteCursor& in, std::uint32_t count, const Major& major);

  std::size_t size() const { return count_; }
  Item operator[](std::size_t index) const;

 private:
  Bytes bytes_;
  std::size_t count_ = 0;
};

// Where a replicated transaction came from.
struct XactOrigin {
  Lsn lsn;
  Timestamp time;
};

// A commit or an abort, prepared or not (xl_xact_commit and xl_xact_abort in access/xact.h):
//   | time | xinfo, if info & 0x80 | the parts that xinfo announces, in the order below
struct XactEnd {
  Xid xid{};  // of the transaction that ends; the record's header has none if that was prepared
  Timestamp time = 0;
  Oid database{};  // 0 unless there are invalidations, or wal_level is logical
  Oid tablespace{};
  Packed<Xid> subxids;
  Packed<RelFile> dropped_files;
  DroppedStats dropped_stats;
  Packed<Invalidation> invalidations;
  std::optional<Xid> prepared_xid;
  std::string_view gid;  // only at wal_level=logical
  std::optional<XactOrigin> origin;
  bool apply_feedback = false;
  bool relcache_init_file = false;
  bool force_sync = false;
};
XactEnd parse_xact_end(const Record& record);

// Just the time of a commit or an abort.
inline Timestamp parse_xact_time(const Record& record) {
  return read_at<Timestamp>(record.main(), 0, "time");
}

// xl_xact_prepare: a header with all the counts, then the GID and each list, padded to 8 bytes.
struct XactPrepare {
  Xid xid{};
  Oid database{};
  Timestamp time = 0;
  Oid owner{};
  bool relcache_init_file = false;
  XactOrigin origin{};
  std::string_view gid;
  Packed<Xid> subxids;
  Packed<RelFile> files_dropped_on_commit;
  Packed<RelFile> files_dropped_on_abort;
  DroppedStats stats_dropped_on_commit;
  DroppedStats stats_dropped_on_abort;
  Packed<Invalidation> invalidations;
};
XactPrepare parse_xact_prepare(const Record& record);

// xl_xact_assignment
struct XactAssignment {
  Xid top;
  Packed<Xid> subxids;
};
XactAssignment parse_xact_assignment(const Record& record);

}  // namespace walsift
