#include "redo/pages/heap_replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "pg/record/heap.h"

namespace walsift {
namespace {

using Kind = TupleChange::Kind;

Bytes with_header(const LoggedTuple& tuple) {
  return {tuple.body.data() - LoggedTuple::kHeaderSize, LoggedTuple::kHeaderSize + tuple.body.size()};
}

// An update within one page leaves out the values' bytes at either end that did not change.
Bytes rebuild(const UpdatedTuple& updated, Bytes old_tuple, Buffer& out) {
  const Tuple logged(with_header(updated.tuple));
  const Bytes old_values = Tuple(old_tuple).values();
  if (std::size_t{updated.prefix} + updated.suffix > old_values.size()) {
    throw Error("an update copies more bytes than its old row has",
                "Run `walsift verify`: the archive may mix the WAL of two servers.");
  }
  out.clear();
  out.append(logged.header());
  out.append(old_values.first(updated.prefix));
  out.append(logged.values());
  out.append(old_values.last(updated.suffix));
  return out.bytes();
}

}  // namespace

std::span<const TupleChange> HeapReplay::apply(const Record& record, PageStore::FilePages& file,
                                               std::size_t limit) {
  record_ = &record;
  file_ = &file;
  limit_ = limit;
  changes_.clear();
  // Any record can carry a page's one image, which shows the page after the change.
  for (const BlockRef& ref : record.blocks()) {
    if (ref.has_image() && ref.fork == Fork::kMain) take_image(ref);
  }
  if (record.rmgr() == Rmgr::kHeap) {
    apply_heap();
  } else if (record.rmgr() == Rmgr::kHeap2 && heap2_op(record.info()) == Heap2Op::kMultiInsert) {
    multi_insert();
  }
  return changes_;
}

void HeapReplay::take_image(const BlockRef& block) {
  const std::span<std::uint8_t, kBlockSize> bytes(&images_.at(block.id * kBlockSize), kBlockSize);
  restore_page(block.image, bytes);
  const DiskPage image(bytes);
  if (!image.is_heap()) return;
  page(block).load(image, limit_);
  changes_.push_back({.kind = Kind::kImage, .index = block.id, .new_tid = {block.number}, .after = bytes});
}

void HeapReplay::apply_heap() {
  switch (heap_op(record_->info())) {
    case HeapOp::kInsert: insert(); break;
    case HeapOp::kDelete: remove(); break;
    case HeapOp::kUpdate:
    case HeapOp::kHotUpdate: update(); break;
    case HeapOp::kConfirm: confirm(); break;
    case HeapOp::kInplace: overwrite(); break;
    case HeapOp::kLock:
    case HeapOp::kTruncate: break;
  }
}

const BlockRef& HeapReplay::block(std::uint8_t id) const {
  const BlockRef* const found = record_->block(id);
  if (found == nullptr || found->fork != Fork::kMain) [[unlikely]] {
    throw Error(fmt::format("a heap record lacks its block {}", id));
  }
  return *found;
}

// A page that is kept must get every insert, or a line pointer that is used again would show its earlier
// tuple.
bool HeapReplay::leaves_out(const BlockRef& block) {
  if (file_->edited || limit_ != HeapPage::kWholeTuples || ++file_->appends <= append_limit_ ||
      file_->has(block.number)) {
    return false;
  }
  return has_left_out_pages_ = true;
}

HeapPage& HeapReplay::target_page(const BlockRef& block) {
  HeapPage& target = page(block);
  if (heap_inits_page(record_->info()) && !block.has_image()) target.clear();
  return target;
}

Bytes HeapReplay::imaged_tuple(const BlockRef& block, std::uint16_t offset) const {
  const DiskPage image(Bytes(images_).subspan(block.id * kBlockSize, kBlockSize));
  const DiskTuple tuple = image.is_heap() ? image.tuple(offset) : DiskTuple();
  if (!tuple) throw Error(fmt::format("the page image lacks the tuple at line pointer {}", offset));
  return tuple.logged();
}

void HeapReplay::keep(HeapPage& page, std::uint16_t offset, Bytes tuple) const {
  page.put(offset, record_->xid(), tuple.first(std::min(tuple.size(), limit_ - Tuple::kUnloggedPrefix)));
}

void HeapReplay::insert() {
  const HeapInsert header = parse_heap_insert(*record_);
  const BlockRef& ref = block(0);
  const bool speculates = (header.flags & HeapInsert::kSpeculative) != 0;
  file_->edited |= speculates;
  if (!ref.has_image() && !leaves_out(ref)) keep(target_page(ref), header.offset, ref.data);
  const Bytes tuple = ref.has_image() ? imaged_tuple(ref, header.offset) : ref.data;
  TupleChange& change = changes_.emplace_back();
  change.kind = speculates ? Kind::kSpeculate : Kind::kInsert;
  change.new_tid = {ref.number, header.offset};
  change.after = tuple;
}

void HeapReplay::multi_insert() {
  const HeapMultiInsert header = parse_heap_multi_insert(*record_);
  const BlockRef& ref = block(0);
  HeapPage* const target = ref.has_image() || leaves_out(ref) ? nullptr : &target_page(ref);
  ByteCursor data(ref.data);
  for (std::uint16_t index = 0; index < header.count; ++index) {
    const std::uint16_t offset = header.offset(index);
    const Bytes tuple =
        ref.has_image() ? imaged_tuple(ref, offset) : with_header(read_multi_insert_tuple(data));
    if (target != nullptr) keep(*target, offset, tuple);
    changes_.push_back(
        {.kind = Kind::kInsert, .index = index, .new_tid = {ref.number, offset}, .after = tuple});
  }
}

void HeapReplay::remove() {
  const HeapDelete header = parse_heap_delete(*record_);
  const BlockRef& ref = block(0);
  file_->edited = true;
  HeapPage& source = page(ref);
  source.set_deleter(header.offset, record_->xid());
  changes_.push_back({.kind = (header.flags & HeapDelete::kSuper) != 0 ? Kind::kRetract : Kind::kDelete,
                      .old_tid = {ref.number, header.offset},
                      .before = source.tuple(header.offset).logged()});
}

void HeapReplay::update() {
  const HeapUpdate header = parse_heap_update(*record_);
  file_->edited = true;
  const BlockRef& new_ref = block(0);
  const BlockRef& old_ref = record_->block(1) != nullptr ? block(1) : new_ref;
  HeapPage& target = target_page(new_ref);
  HeapPage& source = &old_ref == &new_ref ? target : page(old_ref);
  source.set_deleter(header.old_offset, record_->xid());
  TupleChange& change = changes_.emplace_back();
  change.kind = Kind::kUpdate;
  change.old_tid = {old_ref.number, header.old_offset};
  change.new_tid = {new_ref.number, header.new_offset};
  // The flags for a prefix and a suffix may be set even though an image stands in for the data.
  if (new_ref.has_image()) {
    change.before = source.tuple(header.old_offset).logged();
    change.after = imaged_tuple(new_ref, header.new_offset);
  } else {
    const UpdatedTuple updated = parse_updated_tuple(header, new_ref.data);
    target.reserve(new_ref.data.size() + updated.prefix + updated.suffix);
    change.before = source.tuple(header.old_offset).logged();
    if (updated.prefix == 0 && updated.suffix == 0) {
      change.after = with_header(updated.tuple);
    } else if (!change.before.empty()) {
      change.after = rebuild(updated, change.before, rebuilt_);
    }
    if (change.after.empty()) {
      target.erase(header.new_offset);  // or an earlier tuple would pass for this one
    } else {
      keep(target, header.new_offset, change.after);
    }
  }
}

void HeapReplay::confirm() {
  const std::uint16_t offset = parse_heap_confirm(*record_);
  const BlockRef& ref = block(0);
  changes_.push_back(
      {.kind = Kind::kConfirm, .new_tid = {ref.number, offset}, .after = page(ref).tuple(offset).logged()});
}

// Nothing here reads these columns, but a later update may copy them as its prefix or suffix.
void HeapReplay::overwrite() {
  const BlockRef& ref = block(0);
  if (!ref.has_image()) page(ref).overwrite_values(parse_heap_inplace(*record_), ref.data);
}

}  // namespace walsift
