#include "redo/pages/routing.h"

#include <algorithm>

#include "base/error.h"
#include "base/prefetch.h"
#include "base/recent_slots.h"
#include "pg/record/heap.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "wal/index/run_summary.h"

namespace walsift {
namespace {

constexpr std::size_t kRecordsPrefetched = 8;

bool is_heap(RawRecord record) { return record.rmgr() == Rmgr::kHeap || record.rmgr() == Rmgr::kHeap2; }

bool inserts(RawRecord record) {
  return record.rmgr() == Rmgr::kHeap2 || heap_op(record.info()) == HeapOp::kInsert;
}

// The line pointer that an update or a delete ends, or 0. The main data of both starts with:
//   | xmax : 4 | line pointer : 2
std::uint16_t old_offset(RawRecord record, Bytes main) {
  const HeapOp op = heap_op(record.info());
  const bool has_one = op == HeapOp::kDelete || op == HeapOp::kUpdate || op == HeapOp::kHotUpdate;
  return has_one && record.rmgr() == Rmgr::kHeap && main.size() >= 6 ? load<std::uint16_t>(&main[4]) : 0;
}

class Router {
 public:
  Router(RoutedRecords& routed, const RoutingRules& rules) : routed_(routed), rules_(rules) {}

  [[gnu::flatten]] void run() {
    const std::span<const RawRecord> records = routed_.records;
    routed_.steps.assign(records.size(), {});
    routed_.shares.assign(records.size(), 0);
    routed_.tasks.resize(rules_.share_count);
    for (std::vector<RoutedRecords::Task>& tasks : routed_.tasks) tasks.clear();
    routed_.files.clear();
    routed_.stretches.clear();
    for (index_ = 0; index_ < records.size(); ++index_) {
      if (index_ + kRecordsPrefetched < records.size()) {
        prefetch_line(records[index_ + kRecordsPrefetched].data);
        prefetch_line(records[index_ + kRecordsPrefetched].data + PlainRecord::kHeadersSize);
      }
      const RawRecord record = records[index_];
      routed_.steps[index_].xid = record.xid();
      if (const PlainRecord plain(record); is_heap(record) && plain) {
        const ShareMask share = changes_tuples(record) ? share_of(plain.file(), plain.block()) : 0;
        note_blocks(record, plain.file(), plain.block(), share);
        add_tasks({plain.block(), old_offset(record, plain.main())});
        if (share != 0) take_neighbours(record, plain.file(), plain.block());
      } else if (record.rmgr() == Rmgr::kTransaction && !may_reassign_files(record)) {
        routed_.steps[index_].is_shown = true;
      } else if (decode_and_route(record)) {
        end_stretch(index_ + 1, /*at_barrier=*/true);
      }
    }
    if (stretch_.begin != records.size()) end_stretch(records.size(), /*at_barrier=*/false);
  }

 private:
  ShareMask share_of(const RelFile& file, std::uint32_t block) const {
    return ShareMask{1} << PageShare::of(file.number, block, rules_.share_count);
  }

  // Returns whether it is a barrier.
  [[gnu::noinline]] bool decode_and_route(RawRecord raw_record) {
    routed_.steps[index_].is_shown = !is_heap(raw_record);
    try {
      record_.decode(raw_record, rules_.major);
      if (record_.blocks().empty() || (!is_heap(raw_record) && raw_record.rmgr() != Rmgr::kXlog))
        return is_barrier();
    } catch (const Error&) {
      routed_.steps[index_].is_shown = true;
      return true;
    }
    ShareMask shares = 0;
    std::uint32_t last_block = 0;
    for (const BlockRef& block : record_.blocks()) {
      const bool is_first = &block == record_.blocks().data();
      const bool is_main = block.fork == Fork::kMain;
      if (!(changes_tuples(raw_record) ? is_first || is_main : is_main && block.has_image())) continue;
      shares |= share_of(block.file, block.number);
      last_block = std::max(last_block, block.number);
    }
    note_blocks(raw_record, record_.blocks().front().file, last_block, shares);
    add_tasks({old_page_of(record_).number, old_offset(raw_record, record_.main())});
    return is_barrier();
  }

  bool is_barrier() const {
    switch (record_.rmgr()) {
      case Rmgr::kStorage:
      case Rmgr::kDatabase:
      case Rmgr::kRelMap: return true;
      case Rmgr::kXlog: return is_checkpoint(xlog_op(record_.info()));
      case Rmgr::kTransaction: {
        const XactOp op = xact_op(record_.info());
        if (!is_commit(op) && !is_abort(op)) return false;
        const XactEnd end = parse_xact_end(record_);
        const bool is_foreign =
            rules_.database != Oid{} && end.database != Oid{} && end.database != rules_.database;
        return !end.dropped_files.empty() || (!end.invalidations.empty() && !is_foreign);
      }
      default: return false;
    }
  }

  void note_blocks(RawRecord record, const RelFile& name, std::uint32_t last_block, ShareMask shares) {
    std::uint16_t& place = recent_files_.of(raw(name.number));
    if (place < stretch_.files_begin || place >= routed_.files.size() ||
        routed_.files[place].touched.file != name) {
      place = static_cast<std::uint16_t>(routed_.files.size());
      routed_.files.push_back({.touched = {name}, .first = record.lsn});
    }
    RoutedRecords::File& file = routed_.files[place];
    Xid& oldest = file.touched.oldest_writer;
    if (record.xid() != Xid{} && (oldest == Xid{} || precedes(record.xid(), oldest))) oldest = record.xid();
    routed_.steps[index_].file = place;
    routed_.steps[index_].has_blocks = true;
    if (shares == 0) return;
    routed_.shares[index_] = shares;
    file.shares |= shares;
    file.last_block = std::max(file.last_block, last_block);
    file.bytes += record.size();
    if (!changes_tuples(record)) return;
    if (inserts(record)) {
      ++file.inserts;
    } else {
      file.edited = true;
    }
  }

  void add_tasks(Tid old_tuple) {
    for_each_share(routed_.shares[index_], [&](std::uint32_t share) {
      RoutedRecords::Task& task = routed_.tasks[share].emplace_back();
      task.begin = static_cast<std::uint16_t>(index_);
      task.end = static_cast<std::uint16_t>(index_ + 1);
      task.file = routed_.steps[index_].file;
      task.old_offset = old_tuple.offset;
      task.block = old_tuple.block;
    });
  }

  // Adds the records that go on as `first` does to its task. One statement often writes thousands.
  void take_neighbours(RawRecord first, RelFile name, std::uint32_t block) {
    const std::span<const RawRecord> records = routed_.records;
    const std::uint32_t stripe = block / PageShare::kStripe;
    std::size_t end = index_ + 1, bytes = 0;
    for (; end < records.size(); ++end) {
      if (end + kRecordsPrefetched < records.size())
        prefetch_line(records[end + kRecordsPrefetched].data + RawRecord::kHeaderSize);
      const RawRecord record = records[end];
      if (record.xid() != first.xid() || record.rmgr() != first.rmgr() ||
          heap_op(record.info()) != heap_op(first.info()))
        break;
      const PlainRecord plain(record);
      if (!plain || plain.file() != name || plain.block() / PageShare::kStripe != stripe) break;
      block = std::max(block, plain.block());
      bytes += record.size();
    }
    const std::size_t count = end - index_ - 1;
    if (count == 0) return;
    const RoutedRecords::Step step = routed_.steps[index_];
    const ShareMask share = routed_.shares[index_];
    std::fill_n(&routed_.steps[index_ + 1], count, step);
    std::fill_n(&routed_.shares[index_ + 1], count, share);
    routed_.tasks[static_cast<std::size_t>(std::countr_zero(share))].back().end =
        static_cast<std::uint16_t>(end);
    RoutedRecords::File& file = routed_.files[step.file];
    file.last_block = std::max(file.last_block, block);
    file.bytes += bytes;
    file.inserts += inserts(first) ? count : 0;
    index_ = end - 1;
  }

  void end_stretch(std::size_t end, bool at_barrier) {
    stretch_.end = end;
    stretch_.files_end = routed_.files.size();
    stretch_.ends_with_barrier = at_barrier;
    routed_.stretches.push_back(stretch_);
    stretch_ = {.begin = end, .files_begin = routed_.files.size()};
  }

  RoutedRecords& routed_;
  const RoutingRules& rules_;
  std::size_t index_ = 0;
  RoutedRecords::UnbrokenRange stretch_;
  RecentSlots<std::uint16_t, 8> recent_files_;  // their places
  Record record_;
};

}  // namespace

bool changes_tuples(RawRecord record) {
  if (record.rmgr() == Rmgr::kHeap) return heap_op(record.info()) != HeapOp::kLock;
  return record.rmgr() == Rmgr::kHeap2 && heap2_op(record.info()) == Heap2Op::kMultiInsert;
}

void route(RoutedRecords& routed, const RoutingRules& rules) { Router(routed, rules).run(); }

}  // namespace walsift
