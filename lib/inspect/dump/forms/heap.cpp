// Records of the Heap and Heap2 resource managers.

#include "pg/record/heap.h"

#include "inspect/dump/forms/form.h"
#include "pg/version/record_layout.h"

namespace walsift {
namespace {

using enum Rmgr;
using namespace std::string_view_literals;
using Offsets = Packed<std::uint16_t>;

constexpr std::array kInfobits = {"IS_MULTI"sv, "LOCK_ONLY"sv, "EXCL_LOCK"sv, "KEYSHR_LOCK"sv,
                                  "KEYS_UPDATED"sv};

constexpr std::uint8_t kAllVisible = 0x01, kAllFrozen = 0x03;  // in the visibility map

void insert(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const HeapInsert inserted = parse_heap_insert(record);
  out.add("offset", inserted.offset);
  out.add("flags", inserted.flags);
}

// A lock's record is laid out like a delete's.
void delete_or_lock(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const HeapDelete deleted = parse_heap_delete(record);
  out.add("xmax", deleted.xmax);
  out.add("offset", deleted.offset);
  out.add_flags("infobits", deleted.infobits, kInfobits);
  out.add("flags", deleted.flags);
}

void update(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const HeapUpdate updated = parse_heap_update(record);
  out.add("old_xmax", updated.old_xmax);
  out.add("old_offset", updated.old_offset);
  out.add_flags("old_infobits", updated.old_infobits, kInfobits);
  out.add("flags", updated.flags);
  out.add("new_xmax", updated.new_xmax);
  out.add("new_offset", updated.new_offset);
}

void truncate(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  static constexpr std::array kOptions = {"CASCADE"sv, "RESTART_SEQS"sv};
  const auto count = rest.read<std::uint32_t>("relation count");
  out.add_flags("options", rest.read<std::uint8_t>("flags"), kOptions);
  rest.align(4);
  out.add("relations", Packed<Oid>(rest, count, "relations"));
}

void confirm(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  out.add("offset", parse_heap_confirm(record));
}

void inplace(const Record& record, ByteCursor& rest, Fields& out) {
  out.add("offset", parse_heap_inplace(record));
  if (!record_layout(record.major()).inplace_has_invalidations) return;
  rest.skip(4, "offset");
  add_invalidations(parse_invalidations(rest), out);
}

void multi_insert(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const HeapMultiInsert inserted = parse_heap_multi_insert(record);
  out.add("tuple_count", inserted.count);
  out.add("flags", inserted.flags);
  constexpr std::uint8_t kSetsAllFrozen = 0x20;
  if (record_layout(record.major()).pruning_sets_visibility && (inserted.flags & kSetsAllFrozen) != 0)
    out.add("vm_flags", kAllFrozen);
  if (!inserted.offsets.empty()) out.add("offsets", inserted.offsets);
  out.add("has_tuples", !first_block_data(record).empty());
}

struct Redirect {
  std::uint16_t from, to;
};

void add_redirects(Packed<Redirect> redirects, Fields& out) {
  out.add_objects("redirected", redirects, [&](Redirect redirect) {
    out.add("from", redirect.from);
    out.add("to", redirect.to);
  });
}

// xlhp_freeze_plan
struct FreezePlan {
  Xid xmax;
  std::uint16_t infomask2, infomask;
  std::uint8_t flags;
  std::uint16_t tuple_count;
};

// `offsets` holds those of every plan, one plan after the other.
void add_plans(Packed<FreezePlan> plans, ByteCursor& offsets, Fields& out) {
  out.add_objects("plans", plans, [&](const FreezePlan& plan) {
    out.add("xmax", plan.xmax);
    out.add("infomask", plan.infomask);
    out.add("infomask2", plan.infomask2);
    out.add("offsets", Offsets(offsets, plan.tuple_count, "frozen offsets"));
  });
}

// Block data before 17:  | redirects | dead | unused, up to the end
void pruned_items(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  ByteCursor in(first_block_data(record));
  if (in.empty()) return;
  const Packed<Redirect> redirects(in, out.number("redirected_count"), "redirects");
  const Offsets dead(in, out.number("dead_count"), "dead offsets");
  const Offsets unused(in, static_cast<std::uint32_t>(in.remaining() / 2), "unused offsets");
  out.add("unused_count", unused.size());
  add_redirects(redirects, out);
  out.add("dead", dead);
  out.add("unused", unused);
}

void vacuumed_items(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  ByteCursor in(first_block_data(record));
  if (!in.empty()) out.add("unused", Offsets(in, out.number("unused_count"), "unused offsets"));
}

void frozen_items(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  ByteCursor in(first_block_data(record));
  if (in.empty() || out.top().find("plan_count") == nullptr) return;
  const Packed<FreezePlan> plans(in, out.number("plan_count"), "freeze plans");
  add_plans(plans, in, out);
}

// A list that a 16-bit count leads, if the flags announce it.
template <class T>
Packed<T> read_announced(bool announced, ByteCursor& in, const char* field) {
  if (!announced) return {};
  const auto count = in.read<std::uint16_t>(field);
  in.align(alignof(T));
  return {in, count, field};
}

// xl_heap_prune from 17 on.  Main data:  | reason | flags | conflict xid, unaligned
// From 19 on the flags take the reason's byte too.
// Block data:  | plans | redirects | dead | unused | the plans' offsets
void prune_and_freeze(const Record& record, ByteCursor& rest, Fields& out) {
  enum : std::uint16_t {
    kIsCatalog = 0x02,
    kHasConflict = 0x08,
    kHasPlans = 0x10,
    kHasRedirects = 0x20,
    kHasDead = 0x40,
    kHasUnused = 0x80,
    kSetsVisible = 0x100,
    kSetsFrozen = 0x200,
  };
  const auto word = rest.read<std::uint16_t>("flags");
  const int flags = record_layout(record.major()).pruning_sets_visibility ? word : word >> 8;
  if (flags & kHasConflict) out.add("conflict_xid", rest.read<Xid>("conflict xid"));
  out.add("is_catalog", (flags & kIsCatalog) != 0);
  if (flags & kSetsVisible) out.add("vm_flags", (flags & kSetsFrozen) != 0 ? kAllFrozen : kAllVisible);
  ByteCursor in(first_block_data(record));
  if (in.empty()) return;
  const auto plans = read_announced<FreezePlan>(flags & kHasPlans, in, "freeze plans");
  const auto redirects = read_announced<Redirect>(flags & kHasRedirects, in, "redirects");
  const auto dead = read_announced<std::uint16_t>(flags & kHasDead, in, "dead offsets");
  const auto unused = read_announced<std::uint16_t>(flags & kHasUnused, in, "unused offsets");
  out.add("plan_count", plans.size());
  out.add("redirected_count", redirects.size());
  out.add("dead_count", dead.size());
  out.add("unused_count", unused.size());
  add_plans(plans, in, out);
  add_redirects(redirects, out);
  out.add("dead", dead);
  out.add("unused", unused);
}

#define WALSIFT_PLANS                                                                      \
  "<plans?, plans: [<plans*{ xmax: <xmax>, infomask: <infomask>, infomask2: <infomask2>, " \
  "ntuples: <offsets:count>, offsets: [<offsets*<>|, >] }|, >]>"
#define WALSIFT_REDIRECTED ", redirected: [<redirected*<from>-\\><to>|, >]"

constexpr std::string_view kDeleteOrLock =
    "xmax: <xmax>, off: <offset>, infobits: [<infobits*<>|, >], flags: <flags:hex>";

// clang-format off
constexpr auto kHeapForms = std::to_array<Form>({
  {kHeap, "INSERT", {}, insert,
   {{{12, "off <offset> flags <flags:hex>"}, {16, "off: <offset>, flags: <flags:hex>"}}}},
  {kHeap, "DELETE", {}, delete_or_lock,
   {{{12, "off <offset> flags <flags:hex> <infobits*<> >"}, {16, kDeleteOrLock}}}},
  {kHeap, "UPDATE HOT_UPDATE", {}, update,
   {{{12, "off <old_offset> xmax <old_xmax> flags <flags:hex> <old_infobits*<> >; "
          "new off <new_offset> xmax <new_xmax>"},
     {16, "old_xmax: <old_xmax>, old_off: <old_offset>, old_infobits: [<old_infobits*<>|, >], "
          "flags: <flags:hex>, new_xmax: <new_xmax>, new_off: <new_offset>"}}}},
  {kHeap, "TRUNCATE", {{{12, "u32 database"}}}, truncate,
   {{{12, "<options*<:lower> >nrelids <relations:count> relids<relations* <>>"},
     {16, "flags: [<options*<>|, >], nrelids: <relations:count>, relids: [<relations*<>|, >]"}}}},
  {kHeap, "HEAP_CONFIRM", {}, confirm, {{{12, "off <offset>"}, {16, "off: <offset>"}}}},
  {kHeap, "LOCK", {}, delete_or_lock,
   {{{12, "off <offset>: xid <xmax>: flags <flags:hex> <infobits*<> >"}, {16, kDeleteOrLock}}}},
  {kHeap, "INPLACE", {}, inplace, {{{12, "off <offset>"}, {16, "off: <offset>" WALSIFT_INVALIDATIONS}}}},

  {kHeap2, "REWRITE",
   {{{12, "u32 xid, u32 database, u32 relation, i64 file_offset, u32 mapping_count, lsn start_lsn"}}}},
  {kHeap2, "CLEAN PRUNE",
   {{{12, "u32 conflict_xid, u16 redirected_count, u16 dead_count"},
     {16, "u32 conflict_xid, u16 redirected_count, u16 dead_count, bool is_catalog"}}}, pruned_items,
   {{{12, "remxid <conflict_xid>"},
     {14, "latestRemovedXid <conflict_xid> nredirected <redirected_count> ndead <dead_count>"},
     {16, "snapshotConflictHorizon: <conflict_xid>, nredirected: <redirected_count>, ndead: <dead_count>"
          "<unused_count?, nunused: <unused_count>" WALSIFT_REDIRECTED
          ", dead: [<dead*<>|, >], unused: [<unused*<>|, >]>"}}}},
  {kHeap2, "CLEANUP_INFO", {{{12, "file file, u32 conflict_xid"}}}, nullptr, {{{12, "remxid <conflict_xid>"}}}},
  {kHeap2, "VACUUM", {{{14, "u16 unused_count"}}}, vacuumed_items,
   {{{14, "nunused <unused_count>"}, {16, "nunused: <unused_count><unused?, unused: [<unused*<>|, >]>"}}}},
  {kHeap2, "FREEZE_PAGE",
   {{{12, "u32 conflict_xid, u16 tuple_count"}, {16, "u32 conflict_xid, u16 plan_count, bool is_catalog"}}},
   frozen_items,
   {{{12, "cutoff xid <conflict_xid> ntuples <tuple_count>"},
     {16, "snapshotConflictHorizon: <conflict_xid>, nplans: <plan_count>" WALSIFT_PLANS}}}},
  {kHeap2, "PRUNE_ON_ACCESS PRUNE_VACUUM_SCAN PRUNE_VACUUM_CLEANUP", {}, prune_and_freeze,
   {{{17, "<conflict_xid?snapshotConflictHorizon: <conflict_xid>>, isCatalogRel: <is_catalog?T|F>"
          "<vm_flags?, vm_flags: <vm_flags:hex>>"
          "<plan_count?, nplans: <plan_count>, nredirected: <redirected_count>, ndead: <dead_count>, "
          "nunused: <unused_count>>" WALSIFT_PLANS "<redirected?" WALSIFT_REDIRECTED ">"
          "<dead?, dead: [<dead*<>|, >]><unused?, unused: [<unused*<>|, >]>"}}}},
  {kHeap2, "VISIBLE", {{{12, "u32 conflict_xid, u8 flags"}}}, nullptr,
   {{{12, "cutoff xid <conflict_xid> flags <flags:hex>"},
     {16, "snapshotConflictHorizon: <conflict_xid>, flags: <flags:hex>"}}}},
  {kHeap2, "MULTI_INSERT", {}, multi_insert,
   {{{12, "<tuple_count> tuples flags <flags:hex>"},
     {16, "ntuples: <tuple_count>, flags: <flags:hex><vm_flags?, vm_flags: <vm_flags:hex>>"
          "<has_tuples?<offsets?, offsets: [<offsets*<>|, >]>>"}}}},
  {kHeap2, "LOCK_UPDATED", {}, delete_or_lock,
   {{{12, "off <offset>: xmax <xmax>: flags <flags:hex> <infobits*<> >"}, {16, kDeleteOrLock}}}},
  {kHeap2, "NEW_CID",
   {{{12, "u32 top_xid, u32 cmin, u32 cmax, u32 combo_cid, file file, blockid block, u16 offset"}}}, nullptr,
   {{{12, "rel <file>; tid <block>/<offset>; cmin: <cmin>, cmax: <cmax>, combo: <combo_cid>"},
     {16, "rel: <file>, tid: <block>/<offset>, cmin: <cmin>, cmax: <cmax>, combo: <combo_cid>"}}}},
});
// clang-format on

}  // namespace

std::span<const Form> heap_forms() { return kHeapForms; }

}  // namespace walsift
