#include "pg/record/xact.h"

#include "base/error.h"
#include "pg/version/record_layout.h"

namespace walsift {
namespace {

constexpr std::uint8_t kHasXinfo = 0x80;

enum Xinfo : std::uint32_t {
  kHasDatabase = 1U << 0,
  kHasSubxids = 1U << 1,
  kHasDroppedFiles = 1U << 2,
  kHasInvalidations = 1U << 3,
  kHasTwoPhase = 1U << 4,
  kHasOrigin = 1U << 5,
  kHasGid = 1U << 7,
  kHasDroppedStats = 1U << 8,
  kApplyFeedback = 1U << 29,
  kRelcacheInitFile = 1U << 30,
  kForceSync = 1U << 31,
};

XactOrigin read_origin(ByteCursor& in) {
  return {.lsn = in.read<Lsn>("origin LSN"), .time = in.read<Timestamp>("origin time")};
}

template <class T>
Packed<T> read_padded(ByteCursor& in, std::uint32_t count, const char* field) {
  in.align(8);
  return {in, count, field};
}

}  // namespace

DroppedStats::DroppedStats(ByteCursor& in, std::uint32_t count, const Major& major) : count_(count) {
  const std::size_t item_size = record_layout(major).dropped_stat_size;
  if (count > 0 && item_size == 0) throw Error("the record drops statistics, which this major never logs");
  bytes_ = in.take(count * item_size, "dropped statistics");
}

DroppedStats::Item DroppedStats::operator[](std::size_t index) const {
  const std::size_t item_size = bytes_.size() / count_;
  ByteCursor in(bytes_.subspan(index * item_size, item_size));
  Item item{.kind = in.read<std::int32_t>("kind"),
            .database = in.read<Oid>("database"),
            .object = in.read<std::uint32_t>("object")};
  if (!in.empty()) item.object |= std::uint64_t{in.read<std::uint32_t>("object")} << 32;
  return item;
}

XactEnd parse_xact_end(const Record& record) {
  ByteCursor in(record.main());
  XactEnd end;
  end.time = in.read<Timestamp>("time");
  const std::uint32_t xinfo = record.info() & kHasXinfo ? in.read<std::uint32_t>("xinfo") : 0;
  if (xinfo & kHasDatabase) {
    end.database = in.read<Oid>("database");
    end.tablespace = in.read<Oid>("tablespace");
  }
  if (xinfo & kHasSubxids) end.subxids = Packed<Xid>::counted(in, "subtransactions");
  if (xinfo & kHasDroppedFiles) end.dropped_files = Packed<RelFile>::counted(in, "dropped files");
  if (xinfo & kHasDroppedStats) {
    const auto count = in.read<std::uint32_t>("dropped statistics");
    end.dropped_stats = DroppedStats(in, count, record.major());
  }
  if (xinfo & kHasInvalidations) end.invalidations = Packed<Invalidation>::counted(in, "invalidations");
  if (xinfo & kHasTwoPhase) {
    end.prepared_xid = in.read<Xid>("prepared xid");
    if (xinfo & kHasGid) end.gid = read_c_string(in, "GID");
  }
  if (xinfo & kHasOrigin) end.origin = read_origin(in);
  end.xid = end.prepared_xid.value_or(record.xid());
  end.apply_feedback = xinfo & kApplyFeedback;
  end.relcache_init_file = xinfo & kRelcacheInitFile;
  end.force_sync = xinfo & kForceSync;
  return end;
}

XactPrepare parse_xact_prepare(const Record& record) {
  ByteCursor in(record.main());
  XactPrepare prepare;
  in.skip(8, "magic and length");
  prepare.xid = in.read<Xid>("xid");
  prepare.database = in.read<Oid>("database");
  prepare.time = in.read<Timestamp>("time");
  prepare.owner = in.read<Oid>("owner");
  const auto subxids = in.read<std::uint32_t>("subtransaction count");
  const auto commit_files = in.read<std::uint32_t>("file count");
  const auto abort_files = in.read<std::uint32_t>("file count");
  const bool has_stats = record_layout(record.major()).dropped_stat_size != 0;
  const auto commit_stats = has_stats ? in.read<std::uint32_t>("statistics count") : 0;
  const auto abort_stats = has_stats ? in.read<std::uint32_t>("statistics count") : 0;
  const auto invalidations = in.read<std::uint32_t>("invalidation count");
  prepare.relcache_init_file = read_bool(in, "init file flag");
  in.align(2);
  const auto gid_size = in.read<std::uint16_t>("GID length");
  prepare.origin = read_origin(in);

  prepare.gid = until_nul(in.take(gid_size, "GID"));
  prepare.subxids = read_padded<Xid>(in, subxids, "subtransactions");
  prepare.files_dropped_on_commit = read_padded<RelFile>(in, commit_files, "dropped files");
  prepare.files_dropped_on_abort = read_padded<RelFile>(in, abort_files, "dropped files");
  in.align(8);
  prepare.stats_dropped_on_commit = DroppedStats(in, commit_stats, record.major());
  in.align(8);
  prepare.stats_dropped_on_abort = DroppedStats(in, abort_stats, record.major());
  prepare.invalidations = read_padded<Invalidation>(in, invalidations, "invalidations");
  return prepare;
}

XactAssignment parse_xact_assignment(const Record& record) {
  ByteCursor in(record.main());
  return {.top = in.read<Xid>("top xid"), .subxids = Packed<Xid>::counted(in, "subtransactions")};
}

}  // namespace walsift
