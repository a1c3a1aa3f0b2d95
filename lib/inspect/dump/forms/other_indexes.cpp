// Records of hash, GiST, SP-GiST and BRIN indexes. All are fixed structs.

#include "inspect/dump/forms/form.h"

namespace walsift {
namespace {

using enum Rmgr;

// clang-format off
constexpr auto kOtherIndexForms = std::to_array<Form>({
  {kHash, "INIT_META_PAGE", {{{12, "f64 tuple_count, u32 hash_function, u16 fill_factor"}}}, nullptr,
   {{{12, "num_tuples <tuple_count>, fillfactor <fill_factor>"},
     {19, "num_tuples <tuple_count>, procid <hash_function>, fillfactor <fill_factor>"}}}},
  {kHash, "INIT_BITMAP_PAGE", {{{12, "u16 bitmap_size"}}}, nullptr, {{{12, "bmsize <bitmap_size>"}}}},
  {kHash, "INSERT", {{{12, "u16 offset"}}}, nullptr, {{{12, "off <offset>"}}}},
  {kHash, "ADD_OVFL_PAGE", {{{12, "u16 bitmap_size, bool bitmap_page_found"}}}, nullptr,
   {{{12, "bmsize <bitmap_size>, bmpage_found <bitmap_page_found?T|F>"}}}},
  {kHash, "SPLIT_ALLOCATE_PAGE",
   {{{12, "u32 new_bucket, u16 old_bucket_flags, u16 new_bucket_flags, "
          "bits8 masks_updated/split_point_changed"}}}, nullptr,
   {{{12, "new_bucket <new_bucket>, meta_page_masks_updated <masks_updated?T|F>, "
          "issplitpoint_changed <split_point_changed?T|F>"},
     {19, "new_bucket <new_bucket>, old_bucket_flag <old_bucket_flags>, new_bucket_flag <new_bucket_flags>, "
          "meta_page_masks_updated <masks_updated?T|F>, issplitpoint_changed <split_point_changed?T|F>"}}}},
  {kHash, "SPLIT_PAGE SPLIT_CLEANUP"},
  {kHash, "SPLIT_COMPLETE", {{{12, "u16 old_bucket_flags, u16 new_bucket_flags"}}}, nullptr,
   {{{12, "old_bucket_flag <old_bucket_flags>, new_bucket_flag <new_bucket_flags>"}}}},
  {kHash, "MOVE_PAGE_CONTENTS", {{{12, "u16 tuple_count, bool is_primary"}}}, nullptr,
   {{{12, "ntups <tuple_count>, is_primary <is_primary?T|F>"}}}},
  {kHash, "SQUEEZE_PAGE",
   {{{12, "u32 previous_block, u32 next_block, u16 tuple_count, bool is_primary, bool is_previous"}}}, nullptr,
   {{{12, "prevblkno <previous_block>, nextblkno <next_block>, ntups <tuple_count>, "
          "is_primary <is_primary?T|F>"},
     {19, "prevblkno <previous_block>, nextblkno <next_block>, ntups <tuple_count>, "
          "is_primary <is_primary?T|F>, is_previous <is_previous?T|F>"}}}},
  {kHash, "DELETE", {{{12, "bool clear_dead_marking, bool is_primary"}}}, nullptr,
   {{{12, "clear_dead_marking <clear_dead_marking?T|F>, is_primary <is_primary?T|F>"}}}},
  {kHash, "UPDATE_META_PAGE", {{{12, "f64 tuple_count"}}}, nullptr, {{{12, "ntuples <tuple_count>"}}}},
  {kHash, "VACUUM_ONE_PAGE",
   {{{12, "u32 conflict_xid, i32 deleted_count"}, {16, "u32 conflict_xid, u16 deleted_count, bool is_catalog"}}},
   nullptr,
   {{{12, "ntuples <deleted_count>, latest removed xid <conflict_xid>"},
     {14, "ntuples <deleted_count>, latestRemovedXid <conflict_xid>"},
     {16, "ntuples <deleted_count>, snapshotConflictHorizon <conflict_xid>"},
     {17, "ntuples <deleted_count>, snapshotConflictHorizon <conflict_xid>, isCatalogRel <is_catalog?T|F>"}}}},

  {kGist, "PAGE_UPDATE", {{{12, "u16 deleted_count, u16 inserted_count"}}}},
  {kGist, "DELETE",
   {{{12, "u32 conflict_xid, u16 deleted_count"}, {16, "u32 conflict_xid, u16 deleted_count, bool is_catalog"}}},
   nullptr,
   {{{12, "delete: latestRemovedXid <conflict_xid>, nitems: <deleted_count>"},
     {16, "delete: snapshotConflictHorizon <conflict_xid>, nitems: <deleted_count>"},
     {17, "delete: snapshotConflictHorizon <conflict_xid>, nitems: <deleted_count>, "
          "isCatalogRel <is_catalog?T|F>"}}}},
  {kGist, "PAGE_REUSE",
   {{{12, "file file, u32 block, fullxid conflict_xid"},
     {16, "file file, u32 block, fullxid conflict_xid, bool is_catalog"}}}, nullptr,
   {{{12, "rel <file>; blk <block>; latestRemovedXid <conflict_xid>"},
     {16, "rel <file>; blk <block>; snapshotConflictHorizon <conflict_xid>"},
     {17, "rel <file>; blk <block>; snapshotConflictHorizon <conflict_xid>, isCatalogRel <is_catalog?T|F>"}}}},
  {kGist, "PAGE_SPLIT", {{{12, "u32 right, lsn nsn, bool is_leaf, u16 page_count"}}}, nullptr,
   {{{12, "page_split: splits to <page_count> pages"}}}},
  {kGist, "PAGE_DELETE", {{{12, "fullxid delete_xid, u16 parent_offset"}}}, nullptr,
   {{{12, "deleteXid <delete_xid>; downlink <parent_offset>"}}}},
  {kGist, "ASSIGN_LSN"},

  {kSpGist, "ADD_LEAF",
   {{{12, "bool new_page, bool stores_nulls, u16 offset, u16 head_offset, u16 parent_offset, u16 node"}}},
   nullptr,
   {{{12, "add leaf to page; off <offset>; headoff <head_offset>; parentoff <parent_offset>"
          "<new_page? (newpage)><stores_nulls? (nulls)>"},
     {14, "off: <offset>, headoff: <head_offset>, parentoff: <parent_offset>, nodeI: <node>"
          "<new_page? (newpage)><stores_nulls? (nulls)>"}}}},
  {kSpGist, "MOVE_LEAFS",
   {{{12, "u16 moved_count, bool new_page, bool replace_dead, bool stores_nulls, u16 parent_offset, u16 node"}}},
   nullptr,
   {{{12, "<moved_count> leafs"},
     {14, "nmoves: <moved_count>, parentoff: <parent_offset>, nodeI: <node>"
          "<new_page? (newpage)><replace_dead? (replacedead)><stores_nulls? (nulls)>"}}}},
  {kSpGist, "ADD_NODE",
   {{{12, "u16 offset, u16 new_offset, bool new_page, i8 parent_block_id, u16 parent_offset, u16 node"}}},
   nullptr,
   {{{12, "off <offset>"},
     {14, "off: <offset>, newoff: <new_offset>, parentBlk: <parent_block_id>, parentoff: <parent_offset>, "
          "nodeI: <node><new_page? (newpage)>"}}}},
  {kSpGist, "SPLIT_TUPLE",
   {{{12, "u16 prefix_offset, u16 postfix_offset, bool new_page, bool same_page"}}}, nullptr,
   {{{12, "prefix off: <prefix_offset>, postfix off: <postfix_offset> "
          "(same <same_page?1|0>, new <new_page?1|0>)"},
     {14, "prefixoff: <prefix_offset>, postfixoff: <postfix_offset><new_page? (newpage)><same_page? (same)>"}}}},
  {kSpGist, "PICKSPLIT",
   {{{12, "bool is_root, u16 deleted_count, u16 inserted_count, bool _, bool _, u16 inner_offset, bool _, "
          "bool stores_nulls, bool inner_is_parent, u16 parent_offset, u16 node"}}}, nullptr,
   {{{12, "ndel <deleted_count>; nins <inserted_count><inner_is_parent? (innerIsParent)>"
          "<is_root? (isRootSplit)>"},
     {14, "ndelete: <deleted_count>, ninsert: <inserted_count>, inneroff: <inner_offset>, "
          "parentoff: <parent_offset>, nodeI: <node>"
          "<inner_is_parent? (innerIsParent)><stores_nulls? (nulls)><is_root? (isRootSplit)>"}}}},
  {kSpGist, "VACUUM_LEAF",
   {{{12, "u16 dead_count, u16 placeholder_count, u16 moved_count, u16 chained_count"}}}, nullptr,
   {{{14, "ndead: <dead_count>, nplaceholder: <placeholder_count>, nmove: <moved_count>, "
          "nchain: <chained_count>"}}}},
  {kSpGist, "VACUUM_ROOT", {{{12, "u16 deleted_count"}}}, nullptr, {{{14, "ndelete: <deleted_count>"}}}},
  {kSpGist, "VACUUM_REDIRECT",
   {{{12, "u16 placeholder_count, u16 first_placeholder, u32 conflict_xid"},
     {16, "u16 placeholder_count, u16 first_placeholder, u32 conflict_xid, bool is_catalog"}}}, nullptr,
   {{{12, "newest XID <conflict_xid>"},
     {14, "ntoplaceholder: <placeholder_count>, firstplaceholder: <first_placeholder>, "
          "newestredirectxid: <conflict_xid>"},
     {16, "ntoplaceholder: <placeholder_count>, firstplaceholder: <first_placeholder>, "
          "snapshotConflictHorizon: <conflict_xid>"},
     {17, "ntoplaceholder: <placeholder_count>, firstplaceholder: <first_placeholder>, "
          "snapshotConflictHorizon: <conflict_xid>, isCatalogRel: <is_catalog?T|F>"}}}},

  {kBrin, "CREATE_INDEX", {{{12, "u32 pages_per_range, u16 version"}}}, nullptr,
   {{{12, "v<version> pagesPerRange <pages_per_range>"}}}},
  {kBrin, "INSERT", {{{12, "u32 heap_block, u32 pages_per_range, u16 offset"}}}, nullptr,
   {{{12, "heapBlk <heap_block> pagesPerRange <pages_per_range> offnum <offset>"}}}},
  {kBrin, "UPDATE", {{{12, "u16 old_offset, u32 heap_block, u32 pages_per_range, u16 new_offset"}}}, nullptr,
   {{{12, "heapBlk <heap_block> pagesPerRange <pages_per_range> old offnum <old_offset>, "
          "new offnum <new_offset>"}}}},
  {kBrin, "SAMEPAGE_UPDATE", {{{12, "u16 offset"}}}, nullptr, {{{12, "offnum <offset>"}}}},
  {kBrin, "REVMAP_EXTEND", {{{12, "u32 block"}}}, nullptr, {{{12, "targetBlk <block>"}}}},
  {kBrin, "DESUMMARIZE", {{{12, "u32 pages_per_range, u32 heap_block, u16 offset"}}}, nullptr,
   {{{12, "pagesPerRange <pages_per_range>, heapBlk <heap_block>, page offset <offset>"}}}},
});
// clang-format on

}  // namespace

std::span<const Form> other_index_forms() { return kOtherIndexForms; }

}  // namespace walsift
