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

// Most heap records have one block, of the main fork and with no image:
//   | record header | id 0 | fork and flags | data length : 2 | file : 12 | block : 4 | an id of no block
constexpr std::size_t kFileOffset = RawRecord::kHeaderSize + 4;
constexpr std::size_t kBlockOffset = kFileOffset + sizeof(RelFile);

bool has_one_plain_block(RawRecord record) {
  constexpr std::uint8_t kForkImageOrSameFile = 0x9F;
  const std::uint8_t* const block = record.data + RawRecord::kHeaderSize;
  return record.size() > kBlockOffset + 4 && block[0] == 0 && (block[1] & kForkImageOrSameFile) == 0 &&
         record.data[kBlockOffset + 4] >= Record::kMaxBlocks;
}

// The line pointer that an update or a delete ends, or 0. The main data of both starts with:
//   | xmax : 4 | line pointer : 2
std::uint16_t old_offset(RawRecord record, Bytes main) {
  const HeapOp op = heap_op(record.info());
  const bool has_one = op == HeapOp::kDelete || op == HeapOp::kUpdate || op == HeapOp::kHotUpdate;
  return has_one && record.rmgr() == Rmgr::kHeap && main.size() >= 6 ? load<std::uint16_t>(&main[4]) : 0;
}

// Of a record with one plain block, if it is short. It comes last.
Bytes short_main_data(RawRecord record) {
  constexpr std::uint8_t kShortMainData = 255;
  const Bytes rest = Bytes(record.data, record.size()).subspan(kBlockOffset + 4);
  return rest.size() >= 2 && rest[0] == kShortMainData && rest[1] <= rest.size() ? rest.last(rest[1])
                                                                                 : Bytes();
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
        prefetch_line(records[index_ + kRecordsPrefetched].data + kBlockOffset);
      }
      const RawRecord record = records[index_];
      routed_.steps[index_].xid = record.xid();
      if (is_heap(record) && has_one_plain_block(record)) {
        const auto file = load<RelFile>(record.data + kFileOffset);
        const auto block = load<std::uint32_t>(record.data + kBlockOffset);
        note_blocks(record, file, block, changes_tuples(record) ? share_of(file, block) : 0);
        add_tasks({block, old_offset(record, short_main_data(record))});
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
        if (!may_reassign_files(record_.raw()) || (!is_commit(op) && !is_abort(op))) return false;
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
      task.record = static_cast<std::uint16_t>(index_);
      task.file = routed_.steps[index_].file;
      task.old_tuple = old_tuple;
    });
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
