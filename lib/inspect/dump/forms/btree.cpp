// Records of B-tree indexes (access/nbtxlog.h).

#include "inspect/dump/forms/form.h"

namespace walsift {
namespace {

using enum Rmgr;
using Offsets = Packed<std::uint16_t>;

// Block data:  | deleted offsets | updated offsets | for each updated one: a count, and positions in its list
void removed_items(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  ByteCursor in(first_block_data(record));
  if (in.empty() || out.top().find("updated_count") == nullptr) return;
  const Offsets deleted(in, out.number("deleted_count"), "deleted offsets");
  const Offsets updated(in, out.number("updated_count"), "updated offsets");
  out.add_object("items", [&] {
    out.add("deleted", deleted);
    out.add_objects("updated", updated, [&](std::uint16_t offset) {
      const auto count = in.read<std::uint16_t>("posting count");
      out.add("offset", offset);
      out.add("postings", Offsets(in, count, "postings"));
    });
  });
}

#define WALSIFT_REMOVED                             \
  "<items., deleted: [<deleted*<>|, >], updated: [" \
  "<updated*{ off: <offset>, nptids: <postings:count>, ptids: [<postings*<>|, >] }|, >]>"

// clang-format off
constexpr auto kBtreeForms = std::to_array<Form>({
  {kBtree, "INSERT_LEAF INSERT_UPPER INSERT_META INSERT_POST", {{{12, "u16 offset"}}}, nullptr,
   {{{12, "off <offset>"}, {16, "off: <offset>"}}}},
  {kBtree, "SPLIT_L SPLIT_R",
   {{{12, "u32 level, u16 first_right_offset, u16 new_offset"},
     {13, "u32 level, u16 first_right_offset, u16 new_offset, u16 posting_offset"}}}, nullptr,
   {{{12, "level <level>, firstright <first_right_offset>, newitemoff <new_offset>"},
     {13, "level <level>, firstrightoff <first_right_offset>, newitemoff <new_offset>, "
          "postingoff <posting_offset>"},
     {16, "level: <level>, firstrightoff: <first_right_offset>, newitemoff: <new_offset>, "
          "postingoff: <posting_offset>"}}}},
  {kBtree, "DEDUP", {{{13, "u16 interval_count"}}}, nullptr,
   {{{13, "nintervals <interval_count>"}, {16, "nintervals: <interval_count>"}}}},
  {kBtree, "VACUUM", {{{12, "u32 last_block"}, {13, "u16 deleted_count, u16 updated_count"}}}, removed_items,
   {{{12, "lastBlockVacuumed <last_block>"},
     {13, "ndeleted <deleted_count>; nupdated <updated_count>"},
     {16, "ndeleted: <deleted_count>, nupdated: <updated_count>" WALSIFT_REMOVED}}}},
  {kBtree, "DELETE",
   {{{12, "u32 conflict_xid, u32 deleted_count"},
     {14, "u32 conflict_xid, u16 deleted_count, u16 updated_count"},
     {16, "u32 conflict_xid, u16 deleted_count, u16 updated_count, bool is_catalog"}}}, removed_items,
   {{{12, "<deleted_count> items, latest removed xid <conflict_xid>"},
     {13, "latestRemovedXid <conflict_xid>; ndeleted <deleted_count>"},
     {14, "latestRemovedXid <conflict_xid>; ndeleted <deleted_count>; nupdated <updated_count>"},
     {16, "snapshotConflictHorizon: <conflict_xid>, ndeleted: <deleted_count>, nupdated: <updated_count>"
          WALSIFT_REMOVED},
     {17, "snapshotConflictHorizon: <conflict_xid>, ndeleted: <deleted_count>, nupdated: <updated_count>, "
          "isCatalogRel: <is_catalog?T|F>" WALSIFT_REMOVED}}}},
  {kBtree, "MARK_PAGE_HALFDEAD",
   {{{12, "u16 parent_offset, u32 leaf, u32 left, u32 right, u32 top_parent"}}}, nullptr,
   {{{12, "topparent <top_parent>; leaf <leaf>; left <left>; right <right>"},
     {16, "topparent: <top_parent>, leaf: <leaf>, left: <left>, right: <right>"}}}},
  {kBtree, "UNLINK_PAGE UNLINK_PAGE_META",
   {{{12, "u32 left, u32 right, u32 leaf_left, u32 leaf_right, u32 top_parent, u32 safe_xid"},
     {14, "u32 left, u32 right, u32 level, fullxid safe_xid, u32 leaf_left, u32 leaf_right, u32 top_parent"}}},
   nullptr,
   {{{12, "left <left>; right <right>; btpo_xact <safe_xid>; "
          "leafleft <leaf_left>; leafright <leaf_right>; topparent <top_parent>"},
     {14, "left <left>; right <right>; level <level>; safexid <safe_xid>; "
          "leafleft <leaf_left>; leafright <leaf_right>; leaftopparent <top_parent>"},
     {16, "left: <left>, right: <right>, level: <level>, safexid: <safe_xid>, "
          "leafleft: <leaf_left>, leafright: <leaf_right>, leaftopparent: <top_parent>"}}}},
  {kBtree, "NEWROOT", {{{12, "u32 root, u32 level"}}}, nullptr, {{{12, "lev <level>"}, {16, "level: <level>"}}}},
  {kBtree, "REUSE_PAGE",
   {{{12, "file file, u32 block, u32 conflict_xid"},
     {14, "file file, u32 block, fullxid conflict_xid"},
     {16, "file file, u32 block, fullxid conflict_xid, bool is_catalog"}}}, nullptr,
   {{{12, "rel <file>; latestRemovedXid <conflict_xid>"},
     {16, "rel: <file>, snapshotConflictHorizon: <conflict_xid>"},
     {17, "rel: <file>, snapshotConflictHorizon: <conflict_xid>, isCatalogRel: <is_catalog?T|F>"}}}},
  {kBtree, "META_CLEANUP",
   {{{12, "u32 version, u32 root, u32 level, u32 fast_root, u32 fast_level, u32 oldest_xid, f64 heap_tuples"},
     {14, "u32 version, u32 root, u32 level, u32 fast_root, u32 fast_level, u32 deleted_pages"}}}, nullptr,
   {{{12, "oldest_btpo_xact <oldest_xid>; last_cleanup_num_heap_tuples: <heap_tuples:fixed>"},
     {14, "last_cleanup_num_delpages <deleted_pages>"},
     {16, "last_cleanup_num_delpages: <deleted_pages>"}}},
   Form::Source::kFirstBlock},
});
// clang-format on

}  // namespace

std::span<const Form> btree_forms() { return kBtreeForms; }

}  // namespace walsift
