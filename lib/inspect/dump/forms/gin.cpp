// Records of GIN indexes (access/ginxlog.h).

#include "inspect/dump/forms/form.h"
#include "inspect/dump/struct_layout.h"

namespace walsift {
namespace {

using enum Rmgr;
using namespace std::string_view_literals;

constexpr std::size_t kItemPointerSize = 6;

std::uint32_t read_block_id(ByteCursor& in, const char* field) {
  return load_block_id(in.take(4, field).data());
}

// GinPostingList:  | first item | length | bytes, padded to an even length
void skip_posting_list(ByteCursor& in) {
  in.skip(kItemPointerSize, "first item");
  in.skip(align_up(in.read<std::uint16_t>("posting list length"), 2), "posting list");
}

// Returns false after an unknown action, whose length cannot be known.
bool add_segment_action(ByteCursor& in, Fields& out) {
  enum : std::uint8_t { kDelete = 1, kInsert, kReplace, kAddItems };
  out.add("segment", in.read<std::uint8_t>("segment"));
  const auto action = in.read<std::uint8_t>("action");
  switch (action) {
    case kDelete: out.add("action", "delete"sv); return true;
    case kInsert:
    case kReplace:
      out.add("action", action == kInsert ? "insert"sv : "replace"sv);
      skip_posting_list(in);
      return true;
    case kAddItems: {
      const auto count = in.read<std::uint16_t>("item count");
      in.skip(count * kItemPointerSize, "items");
      out.add("action", "add"sv);
      out.add("item_count", count);
      return true;
    }
    default: out.add("unknown_action", action); return false;
  }
}

// ginxlogRecompressDataLeaf
void add_segment_actions(ByteCursor& in, Fields& out) {
  const auto count = in.read<std::uint16_t>("action count");
  out.add("segment_count", count);
  out.add_list("segments", [&] {
    bool known = true;
    for (std::size_t i = 0; i < count && known; ++i) {
      out.add_object({}, [&] { known = add_segment_action(in, out); });
    }
  });
}

// Notes an image of block 0. pg_waldump then shows none of that block's data, even if it is there.
bool add_image(const Record& record, Fields& out) {
  const BlockRef* const block = record.block(0);
  if (block == nullptr || !block->has_image()) return false;
  out.add("image", block->image.apply ? "applied"sv : "verification"sv);
  return true;
}

void gin_insert(const Record& record, ByteCursor& rest, Fields& out) {
  const auto flags = rest.read<std::uint16_t>("flags");
  const bool is_data = flags & 0x01;
  const bool is_leaf = flags & 0x02;
  out.add("is_data", is_data);
  out.add("is_leaf", is_leaf);
  if (!is_leaf) {
    out.add("left_child", read_block_id(rest, "left child"));
    out.add("right_child", read_block_id(rest, "right child"));
  }
  if (add_image(record, out)) return;
  ByteCursor in(first_block_data(record));
  if (is_data && is_leaf) return add_segment_actions(in, out);
  out.add("offset", in.read<std::uint16_t>("offset"));
  if (is_data) {
    out.add("child", read_block_id(in, "child"));
    out.add("key_block", read_block_id(in, "key"));
    out.add("key_offset", in.read<std::uint16_t>("key"));
  } else {
    out.add("is_delete", read_bool(in, "delete flag"));
  }
}

void vacuum_data_leaf(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  if (add_image(record, out)) return;
  ByteCursor in(first_block_data(record));
  add_segment_actions(in, out);
}

// Both records start with GinMetaPageData, one of them after a file and padding.
constexpr std::size_t kMetadataSize = 56;

void update_meta(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  rest.align(8);
  rest.skip(kMetadataSize, "metadata");
  out.add("previous_tail", rest.read<std::uint32_t>("previous tail"));
  out.add("right", rest.read<std::uint32_t>("right link"));
  out.add("tuple_count", rest.read<std::int32_t>("tuple count"));
  out.add("has_previous_tail", out.number("previous_tail") != UINT32_MAX);
  out.add("has_right", out.number("right") != UINT32_MAX);
}

void insert_list_page(const Record& /*record*/, ByteCursor& /*rest*/, Fields& out) {
  out.add("has_right", out.number("right") != UINT32_MAX);
}

void delete_list_pages(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  rest.skip(kMetadataSize, "metadata");
  out.add("deleted_count", rest.read<std::int32_t>("page count"));
}

#define WALSIFT_IMAGE " (full page image<image=verification?, for WAL verification>)"
#define WALSIFT_SEGMENTS                            \
  " <segment_count> segments:<segments* <segment> " \
  "<action?(<action><item_count? <item_count> items>)|unknown action <unknown_action> ?\?\?>>"
#define WALSIFT_GIN_INSERT(image)                                                               \
  "isdata: <is_data?T|F> isleaf: <is_leaf?T|F><is_leaf?| children: <left_child>/<right_child>>" \
  "<image?" image "|<is_data?<is_leaf?" WALSIFT_SEGMENTS                                        \
  "| pitem: <child>-<key_block>/<key_offset>>| isdelete: <is_delete?T|F>>>"

// clang-format off
constexpr auto kGinForms = std::to_array<Form>({
  {kGin, "CREATE_PTREE", {{{12, "u32 size"}}}},
  {kGin, "INSERT", {}, gin_insert,
   {{{12, WALSIFT_GIN_INSERT(WALSIFT_IMAGE)}, {19, WALSIFT_GIN_INSERT("")}}}},
  {kGin, "SPLIT",
   {{{12, "file file, u32 right, u32 left_child, u32 right_child, bits16 is_data/is_leaf/is_root"}}}, nullptr,
   {{{12, "isrootsplit: <is_root?T|F> isdata: <is_data?T|F> isleaf: <is_leaf?T|F>"}}}},
  {kGin, "VACUUM_PAGE"},
  {kGin, "VACUUM_DATA_LEAF_PAGE", {}, vacuum_data_leaf,
   {{{12, "<image?" WALSIFT_IMAGE "|" WALSIFT_SEGMENTS ">"}, {19, "<image?|" WALSIFT_SEGMENTS ">"}}}},
  {kGin, "DELETE_PAGE", {{{12, "u16 parent_offset, u32 right, u32 delete_xid"}}}},
  {kGin, "UPDATE_META_PAGE", {{{12, "file file"}}}, update_meta,
   {{{19, "ntuples: <tuple_count><has_previous_tail? prevTail: <previous_tail>><has_right? newRightlink: <right>>"}}}},
  {kGin, "INSERT_LISTPAGE", {{{12, "u32 right, i32 tuple_count"}}}, insert_list_page,
   {{{19, "ntuples: <tuple_count><has_right? rightlink: <right>>"}}}},
  {kGin, "DELETE_LISTPAGE", {}, delete_list_pages, {{{12, "ndeleted: <deleted_count>"}}}},
});
// clang-format on

}  // namespace

std::span<const Form> gin_forms() { return kGinForms; }

}  // namespace walsift
