// Records about transactions and the logs of their status.

#include "inspect/dump/forms/form.h"
#include "pg/record/multixact.h"
#include "pg/record/standby.h"
#include "pg/record/xact.h"

namespace walsift {
namespace {

using enum Rmgr;
using namespace std::string_view_literals;

void add_invalidation(const Invalidation& message, Fields& out) {
  const auto add_kind = [&](std::string_view kind) {
    out.add("kind", kind);
    out.add("database", message.words[0]);
  };
  const auto add_relation = [&](std::string_view kind) {
    add_kind(kind);
    out.add("relation", message.words[1]);
  };
  if (message.tag >= 0) {
    add_kind("catcache");
    out.add("cache", message.tag);
    return;
  }
  switch (message.tag) {
    case Invalidation::kCatalog: add_relation("catalog"); break;
    case Invalidation::kRelation: add_relation("relcache"); break;
    case Invalidation::kSnapshot: add_relation("snapshot"); break;
    case Invalidation::kRelationSync: add_relation("relsync"); break;
    case Invalidation::kRelMap: add_kind("relmap"); break;
    case Invalidation::kSmgr:
      out.add("kind", "smgr"sv);
      out.add("file", std::bit_cast<RelFile>(message.words));
      break;
    default: out.add("kind", "unrecognized"sv); out.add("id", message.tag);
  }
}

void add_files(FieldName name, Packed<RelFile> files, Fields& out) {
  out.add_list(name, [&] {
    for (const RelFile file : files) out.add({}, file);
  });
}

void add_stats(FieldName name, const DroppedStats& stats, Fields& out) {
  out.add_objects(name, stats, [&](DroppedStats::Item item) {
    out.add("kind", item.kind);
    out.add("database", item.database);
    out.add("object", item.object);
  });
}

void add_origin(const Record& record, XactOrigin origin, Fields& out) {
  out.add_object("origin", [&] {
    out.add("node", record.origin().value_or(0));
    out.add("lsn", origin.lsn);
    out.add("time", RecordField::Time{origin.time});
  });
}

void transaction_end(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const XactEnd end = parse_xact_end(record);
  out.add("time", RecordField::Time{end.time});
  if (end.prepared_xid) out.add("prepared_xid", *end.prepared_xid);
  if (!end.gid.empty()) out.add("gid", end.gid);
  if (!end.subxids.empty()) out.add("subxids", end.subxids);
  if (!end.dropped_files.empty()) add_files("dropped_files", end.dropped_files, out);
  if (end.dropped_stats.size() > 0) add_stats("dropped_stats", end.dropped_stats, out);
  if (end.database != Oid{} || !end.invalidations.empty()) {
    add_invalidations({end.database, end.tablespace, end.relcache_init_file, end.invalidations}, out);
  }
  if (end.apply_feedback) out.add("apply_feedback", true);
  if (end.force_sync) out.add("sync", true);
  if (end.origin) add_origin(record, *end.origin, out);
}

void prepare(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const XactPrepare prepared = parse_xact_prepare(record);
  out.add("time", RecordField::Time{prepared.time});
  out.add("prepared_xid", prepared.xid);
  out.add("gid", prepared.gid);
  out.add("owner", prepared.owner);
  out.add("subxids", prepared.subxids);
  add_files("commit_files", prepared.files_dropped_on_commit, out);
  add_files("abort_files", prepared.files_dropped_on_abort, out);
  add_stats("commit_stats", prepared.stats_dropped_on_commit, out);
  add_stats("abort_stats", prepared.stats_dropped_on_abort, out);
  add_invalidations({prepared.database, Oid{}, prepared.relcache_init_file, prepared.invalidations}, out);
  if (record.origin()) add_origin(record, prepared.origin, out);
}

void assignment(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const XactAssignment assigned = parse_xact_assignment(record);
  out.add("top_xid", assigned.top);
  out.add("subxids", assigned.subxids);
}

void add_messages(Packed<Invalidation> messages, Fields& out) {
  out.add_objects("invalidations", messages, [&](const Invalidation& each) { add_invalidation(each, out); });
}

void command_invalidations(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  add_messages(Packed<Invalidation>::counted(rest, "invalidations"), out);
}

void standby_invalidations(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  add_invalidations(parse_invalidations(rest), out);
}

void standby_locks(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  out.add_objects("locks", parse_standby_locks(record), [&](StandbyLock lock) {
    out.add("xid", lock.xid);
    out.add("database", lock.database);
    out.add("relation", lock.relation);
  });
}

void running_xacts(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const RunningXacts running = parse_running_xacts(record);
  out.add("next_xid", running.next_xid);
  out.add("latest_completed_xid", running.latest_completed_xid);
  out.add("oldest_running_xid", running.oldest_running_xid);
  out.add("xids", running.xids);
  out.add("subxids", running.subxids);
  out.add("subxids_overflowed", running.subxids_overflowed);
}

void multixact_create(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  static constexpr std::array kStatuses = {"keysh"sv,  "sh"sv,       "fornokeyupd"sv,
                                           "forupd"sv, "nokeyupd"sv, "upd"sv};
  const MultiXactCreate create = parse_multixact_create(record);
  out.add("multixact", create.id);
  out.add("offset", create.offset);
  out.add_objects("members", create.members, [&](MultiXactMember member) {
    const auto status = static_cast<std::size_t>(member.status);
    out.add("xid", member.xid);
    out.add("status", status < kStatuses.size() ? kStatuses[status] : "unk"sv);
  });
}

void remaining_subxids(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  out.add("subxids", Packed<Xid>(rest, static_cast<std::uint32_t>(rest.remaining() / 4), "subtransactions"));
}

#define WALSIFT_END \
  "<prepared_xid?<prepared_xid>: ><time><dropped_files?; rels:<dropped_files* <:path><:name>>>"
#define WALSIFT_PREPARE                                                    \
  "gid <gid>: <time><commit_files?; rels(commit):<commit_files* <:path>>>" \
  "<abort_files?; rels(abort):<abort_files* <:path>>>"
#define WALSIFT_SUBXIDS "<subxids?; subxacts:<subxids* <>>>"
#define WALSIFT_STATS(field, label) \
  "<" field "?; " label "dropped stats:<" field "* <kind>/<database>/<object>>>"
#define WALSIFT_ORIGIN "<origin.; origin: node <node>, lsn <lsn>, at <time>>"
#define WALSIFT_RUNNING                                                                                \
  "nextXid <next_xid> latestCompletedXid <latest_completed_xid> oldestRunningXid <oldest_running_xid>" \
  "<xids?; <xids:count> xacts:<xids* <>>>"

constexpr ByMajor kPageNumber = {{{12, "i32 page"}, {17, "i64 page"}}};

// clang-format off
constexpr auto kTransactionForms = std::to_array<Form>({
  {kTransaction, "COMMIT COMMIT_PREPARED", {}, transaction_end,
   {{{12, WALSIFT_END WALSIFT_SUBXIDS WALSIFT_INVALIDATIONS "<sync?; sync>" WALSIFT_ORIGIN},
     {15, WALSIFT_END WALSIFT_SUBXIDS WALSIFT_STATS("dropped_stats", "") WALSIFT_INVALIDATIONS
          "<apply_feedback?; apply_feedback><sync?; sync>" WALSIFT_ORIGIN}}}},
  {kTransaction, "ABORT ABORT_PREPARED", {}, transaction_end,
   {{{12, WALSIFT_END WALSIFT_SUBXIDS},
     {15, WALSIFT_END WALSIFT_SUBXIDS WALSIFT_ORIGIN WALSIFT_STATS("dropped_stats", "")}}}},
  {kTransaction, "PREPARE", {}, prepare,
   {{{13, WALSIFT_PREPARE WALSIFT_SUBXIDS WALSIFT_INVALIDATIONS},
     {15, WALSIFT_PREPARE WALSIFT_STATS("commit_stats", "commit ") WALSIFT_STATS("abort_stats", "abort ")
          WALSIFT_SUBXIDS WALSIFT_INVALIDATIONS WALSIFT_ORIGIN}}}},
  {kTransaction, "ASSIGNMENT", {}, assignment, {{{12, "xtop <top_xid>: subxacts:<subxids* <>>"}}}},
  {kTransaction, "INVALIDATION", {}, command_invalidations, {{{14, WALSIFT_INVALIDATIONS}}}},

  {kStandby, "LOCK", {}, standby_locks, {{{12, "<locks*xid <xid> db <database> rel <relation> >"}}}},
  {kStandby, "RUNNING_XACTS", {}, running_xacts,
   {{{12, WALSIFT_RUNNING "<subxids_overflowed?; subxid ovf>"},
     {16, WALSIFT_RUNNING "<subxids_overflowed?; subxid overflowed>"
          "<subxids?; <subxids:count> subxacts:<subxids* <>>>"}}}},
  {kStandby, "INVALIDATIONS", {}, standby_invalidations, {{{12, WALSIFT_INVALIDATIONS}}}},

  {kClog, "ZEROPAGE", kPageNumber, nullptr, {{{12, "page <page>"}}}},
  {kClog, "TRUNCATE",
   {{{12, "i32 page, u32 oldest_xid, u32 oldest_xid_database"},
     {17, "i64 page, u32 oldest_xid, u32 oldest_xid_database"}}}, nullptr,
   {{{12, "page <page>; oldestXact <oldest_xid>"}}}},

  {kMultiXact, "ZERO_OFF_PAGE ZERO_MEM_PAGE", kPageNumber, nullptr, {{{12, "<page>"}}}},
  {kMultiXact, "CREATE_ID", {}, multixact_create,
   {{{12, "<multixact> offset <offset> nmembers <members:count>: <members*<xid> (<status>) >"}}}},
  {kMultiXact, "TRUNCATE_ID",
   {{{12, "u32 oldest_multixact_database, u32 start_multixact, u32 end_multixact, u32 start_offset, "
          "u32 end_offset"},
     {19, "u32 oldest_multixact_database, u32 end_multixact, u64 end_offset"}}}, nullptr,
   {{{12, "offsets [<start_multixact>, <end_multixact>), members [<start_offset>, <end_offset>)"},
     {19, "oldestMulti <end_multixact>, oldestOffset <end_offset>"}}}},

  {kCommitTs, "ZEROPAGE", kPageNumber, nullptr, {{{12, "<page>"}}}},
  {kCommitTs, "TRUNCATE", {{{12, "i32 page, u32 oldest_xid"}, {17, "i64 page, u32 oldest_xid"}}}, nullptr,
   {{{12, "pageno <page>, oldestXid <oldest_xid>"}}}},
  {kCommitTs, "SETTS", {{{12, "time time, u16 origin, u32 xid"}}}, remaining_subxids,
   {{{12, "set <time>/<origin> for: <xid><subxids*, <>>"}}}},
});
// clang-format on

}  // namespace

void add_invalidations(const Invalidations& invalidations, Fields& out) {
  out.add("database", invalidations.database);
  out.add("tablespace", invalidations.tablespace);
  out.add("relcache_init_file", invalidations.relcache_init_file);
  add_messages(invalidations.messages, out);
}

std::span<const Form> transaction_forms() { return kTransactionForms; }

}  // namespace walsift
