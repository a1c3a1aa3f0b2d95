#include "redo/pages/heap_replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "pg/record/heap.h"
#include "pg/record/xlog.h"
#include "wal/index/edit_forecast.h"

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

bool logs_whole_pages(const Record& record) {
  return record.rmgr() == Rmgr::kXlog && xlog_op(record.info()) == XlogOp::kFpi;
}

std::span<const TupleChange> HeapReplay::apply(const Record& record, PageStore::FilePages& file,
                                               const Keeping& keeping) {
  record_ = &record;
  file_ = &file;
  keeping_ = &keeping;
  changes_.clear();
  // Any record can carry a page's one image, which shows the page after the change.
  for (const BlockRef& ref : record.blocks()) {
    if (ref.has_image() && ref.fork == Fork::kMain && share_.has(ref)) take_image(ref);
  }
  if (record.rmgr() == Rmgr::kHeap) {
    apply_heap();
  } else if (record.rmgr() == Rmgr::kHeap2 && heap2_op(record.info()) == Heap2Op::kMultiInsert) {
    multi_insert();
  }
  return changes_;
}

void HeapReplay::take_image(const BlockRef& block) {
  Bytes& bytes = images_.at(block.id) = block.image.stored;
  const bool is_readable =
      block.image.compression == Compression::kNone &&
      (bytes.size() == kBlockSize || DiskPage::lacks_only_its_hole(bytes, block.image.hole_offset));
  if (!is_readable) {
    // Room for all of the record's images at once, so that none moves.
    std::uint8_t* const room = restored_.prepare((record_->blocks().back().id + std::size_t{1}) * kBlockSize);
    const std::span<std::uint8_t, kBlockSize> whole(room + block.id * kBlockSize, kBlockSize);
    restore_page(block.image, whole);
    bytes = whole;
  }
  const DiskPage image(bytes);
  if (!image.is_heap()) return;
  if (const EditForecast* const forecast = keeping_->forecast) {
    kept_offsets_.clear();
    forecast->for_each_offset(block.file.number, {block.number, image.last_offset()},
                              [this](std::uint16_t offset) { kept_offsets_.push_back(offset); });
    page(block).load(image, kept_offsets_);
  } else {
    page(block).load(image, keeping_->limit);
  }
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
  return keeping_->only_grows && !file_->edited && !pages_.has(*file_, block.number);
}

HeapPage& HeapReplay::target_page(const BlockRef& block) {
  HeapPage& target = page(block);
  if (heap_inits_page(record_->info()) && !block.has_image()) target.clear();
  return target;
}

Bytes HeapReplay::imaged_tuple(const BlockRef& block, std::uint16_t offset) const {
  const DiskPage image(images_.at(block.id));
  const DiskTuple tuple = image.is_heap() ? image.tuple(offset) : DiskTuple();
  if (!tuple) throw Error(fmt::format("the page image lacks the tuple at line pointer {}", offset));
  return tuple.logged();
}

// One that is left out must still take the line pointer, or an earlier tuple would pass for it.
void HeapReplay::keep(const BlockRef& block, HeapPage& page, std::uint16_t offset, Bytes tuple) const {
  const EditForecast* const forecast = keeping_->forecast;
  if (forecast != nullptr && !forecast->has(block.file.number, {block.number, offset}))
    return page.erase(offset);
  page.put(offset, record_->xid(),
           tuple.first(std::min(tuple.size(), keeping_->limit - Tuple::kUnloggedPrefix)));
}

[[gnu::flatten]] void HeapReplay::insert() {
  const HeapInsert header = parse_heap_insert(*record_);
  const BlockRef& ref = block(0);
  if (!share_.has(ref)) return;
  const bool speculates = (header.flags & HeapInsert::kSpeculative) != 0;
  file_->edited |= speculates;
  if (!ref.has_image() && !leaves_out(ref)) keep(ref, target_page(ref), header.offset, ref.data);
  const Bytes tuple = ref.has_image() ? imaged_tuple(ref, header.offset) : ref.data;
  TupleChange& change = changes_.emplace_back();
  change.kind = speculates ? Kind::kSpeculate : Kind::kInsert;
  change.new_tid = {ref.number, header.offset};
  change.after = tuple;
}

void HeapReplay::multi_insert() {
  const HeapMultiInsert header = parse_heap_multi_insert(*record_);
  const BlockRef& ref = block(0);
  if (!share_.has(ref)) return;
  HeapPage* const target = ref.has_image() || leaves_out(ref) ? nullptr : &target_page(ref);
  ByteCursor data(ref.data);
  for (std::uint16_t index = 0; index < header.count; ++index) {
    const std::uint16_t offset = header.offset(index);
    const Bytes tuple =
        ref.has_image() ? imaged_tuple(ref, offset) : with_header(read_multi_insert_tuple(data));
    if (target != nullptr) keep(ref, *target, offset, tuple);
    changes_.push_back(
        {.kind = Kind::kInsert, .index = index, .new_tid = {ref.number, offset}, .after = tuple});
  }
}

void HeapReplay::remove() {
  const HeapDelete header = parse_heap_delete(*record_);
  const BlockRef& ref = block(0);
  if (!share_.has(ref)) return;
  HeapPage& source = page(ref);
  source.set_deleter(header.offset, record_->xid());
  changes_.push_back({.kind = (header.flags & HeapDelete::kSuper) != 0 ? Kind::kRetract : Kind::kDelete,
                      .old_tid = {ref.number, header.offset},
                      .before = source.tuple(header.offset).logged()});
}

void HeapReplay::update() {
  const HeapUpdate header = parse_heap_update(*record_);
  const BlockRef& new_ref = block(0);
  const BlockRef& old_ref = record_->block(1) != nullptr ? block(1) : new_ref;
  HeapPage* const target = share_.has(new_ref) ? &target_page(new_ref) : nullptr;
  HeapPage* source = target;
  if (&old_ref != &new_ref) source = share_.has(old_ref) ? &page(old_ref) : nullptr;
  if (target == nullptr && source == nullptr) return;
  TupleChange& change = changes_.emplace_back();
  change.kind = target != nullptr ? Kind::kUpdate : Kind::kDeparture;
  change.old_tid = {old_ref.number, header.old_offset};
  change.new_tid = {new_ref.number, header.new_offset};
  if (source != nullptr) source->set_deleter(header.old_offset, record_->xid());
  if (target != nullptr) arrive(header, new_ref, *target, change);
  // The new tuple may have moved the old one.
  if (source != nullptr) change.before = source->tuple(header.old_offset).logged();
}

// The half of an update that concerns the new tuple.
void HeapReplay::arrive(const HeapUpdate& header, const BlockRef& ref, HeapPage& target,
                        TupleChange& change) {
  // The flags for a prefix and a suffix may be set even though an image stands in for the data.
  if (ref.has_image()) {
    change.after = imaged_tuple(ref, header.new_offset);
    return;
  }
  const UpdatedTuple updated = parse_updated_tuple(header, ref.data);
  if (updated.prefix == 0 && updated.suffix == 0) {
    change.after = with_header(updated.tuple);
  } else if (change.old_tid.block != change.new_tid.block) {
    throw Error("an update copies bytes from another page, which PostgreSQL never does",
                "Check that a standard build of PostgreSQL wrote this WAL.");
  } else if (const DiskTuple old_tuple = target.tuple(header.old_offset)) {
    change.after = rebuild(updated, old_tuple.logged(), rebuilt_);
  }
  if (change.after.empty()) {
    target.erase(header.new_offset);  // or an earlier tuple would pass for this one
  } else {
    keep(ref, target, header.new_offset, change.after);
  }
}

void HeapReplay::confirm() {
  const std::uint16_t offset = parse_heap_confirm(*record_);
  const BlockRef& ref = block(0);
  if (!share_.has(ref)) return;
  changes_.push_back(
      {.kind = Kind::kConfirm, .new_tid = {ref.number, offset}, .after = page(ref).tuple(offset).logged()});
}

// Nothing here reads these columns, but a later update may copy them as its prefix or suffix.
void HeapReplay::overwrite() {
  const BlockRef& ref = block(0);
  if (!share_.has(ref)) return;
  if (!ref.has_image()) page(ref).overwrite_values(parse_heap_inplace(*record_), ref.data);
}

}  // namespace walsift
