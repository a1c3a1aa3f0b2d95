// What the index knows of some consecutive records: enough to give a pass all that it wants of them without
// reading them, unless it follows one of their files. A summary holds no page and no row.
#pragma once

#include <algorithm>
#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/recent_slots.h"
#include "pg/record/heap.h"
#include "wal/reader.h"

namespace walsift {

// A bit for each built-in resource manager, and one for all the custom ones.
using RmgrMask = std::uint32_t;

constexpr RmgrMask mask_of(Rmgr rmgr) { return RmgrMask{1} << std::min(static_cast<unsigned>(rmgr), 31U); }
RmgrMask mask_of(const std::bitset<256>& rmgrs);

struct FileActivity {
  TouchedFile touched;
  RmgrMask rmgrs = 0;

  void note(RmgrMask more, Xid writer) {
    rmgrs |= more;
    if (writer == Xid{}) return;
    Xid &oldest = touched.oldest_writer, &newest = touched.newest_writer;
    if (oldest == Xid{}) oldest = newest = writer;
    oldest = precedes(writer, oldest) ? writer : oldest;
    newest = precedes(writer, newest) ? newest : writer;
  }
  void absorb(const FileActivity& other) {
    note(other.rmgrs, other.touched.oldest_writer);
    note(other.rmgrs, other.touched.newest_writer);
  }
};

// Those among 32 neighbouring line pointers of a page whose tuples are updated or deleted.
struct EditedTuples {
  static constexpr std::uint16_t kWidth = 32;

  std::uint32_t place = 0;  // a hash of the page, which rises by one for each 32 line pointers
  std::uint32_t bits = 0;

  static EditedTuples of(Oid file_number, Tid tid) {
    const std::uint64_t page =
        (std::uint64_t{raw(file_number)} * 0x85EBCA6B + tid.block) * 0x9E3779B97F4A7C15;
    return {static_cast<std::uint32_t>(page >> 32) + tid.offset / kWidth, 1U << tid.offset % kWidth};
  }
};

struct RunPlaces {
  Lsn previous, last;  // the record before the run, and its own last one
  Lsn begin, end;      // where its first record is due, and the one after its last
};

struct RunSummary : RunPlaces {
  std::vector<FileActivity> files;
  // The control records: those without a block that tell of transactions, checkpoints, settings and files.
  std::string control;
  RmgrMask unkept = 0;               // these have records without a block that `control` lacks
  Lsn redo_point;                    // that its last checkpoint names, or 0
  std::vector<EditedTuples> edited;  // see EditForecast
  bool lacks_edits = false;          // they were too many to keep
  // If the run reaches beyond the segment in which it begins: the keys of those further segments.
  std::string further_keys;

  // Takes in the run that ends where this one begins.
  void prepend(const RunSummary& earlier);
  // They are only a hint, and must not push the rest of the index out of its cache.
  void drop_bulky_edits();
};

// Its `add` runs for every record of a pass, in the parallel stage.
class RunSummariser {
 public:
  // `span` is about how many bytes of WAL the run covers, and bounds what is kept of it.
  RunSummariser(const Major& major, std::size_t span);

  // The record's bytes must last until `finish`.
  void add(RawRecord record) {
    const std::uint8_t* const file = first_file(record);
    if (file == nullptr) return add_blockless(record);
    FileActivity& use = use_of(load_file(file));
    // Mostly there is nothing new, and a store would hold up the next record's loads.
    if ((use.rmgrs & mask_of(record.rmgr())) == 0 || use.touched.newest_writer != record.xid())
      use.note(mask_of(record.rmgr()), record.xid());
    if (record.rmgr() == Rmgr::kHeap && heap_op(record.info()) != HeapOp::kInsert) add_edit(record);
  }

  RunSummary finish(const RunPlaces& places);

 private:
  //   | record header | block id | flags | data length : 2 | image header : 0, 5 or 7 | file
  const std::uint8_t* first_file(RawRecord record) const {
    using namespace record_format;
    constexpr std::size_t kBlockHeader = 4, kImageHeader = 5;
    const std::uint8_t* const block = record.data + RawRecord::kHeaderSize;
    const std::size_t size = record.size() - RawRecord::kHeaderSize;
    if (size < kBlockHeader + sizeof(RelFile) || block[0] >= Record::kMaxBlocks ||
        (block[1] & kSameFile) != 0)
      return nullptr;
    if ((block[1] & kHasImage) == 0) return block + kBlockHeader;
    const std::uint8_t image = block[kBlockHeader + kImageHeader - 1];
    const bool has_hole_length = (image & kImageHasHole) != 0 && (image & compressed_) != 0;
    const std::size_t offset = kBlockHeader + kImageHeader + (has_hole_length ? 2 : 0);
    return offset + sizeof(RelFile) <= size ? block + offset : nullptr;
  }

  // Files that share a slot get several entries, which `finish` joins.
  FileActivity& use_of(RelFile file) {
    std::uint32_t& slot = recent_files_.of(raw(file.number) + raw(file.database) * 37);
    if (slot >= summary_.files.size() || summary_.files[slot].touched.file != file) [[unlikely]] {
      slot = static_cast<std::uint32_t>(summary_.files.size());
      summary_.files.push_back({{file}});
    }
    return summary_.files[slot];
  }

  void add_blockless(RawRecord record);
  void add_checkpoint(RawRecord record);
  void add_edit(RawRecord record);

  const Major& major_;
  std::uint8_t compressed_;  // the flags of a compressed image
  std::size_t budget_;
  RunSummary summary_;
  Buffer control_;
  RawRecord model_{};                           // the last plain commit or abort
  RecentSlots<std::uint32_t, 8> recent_files_;  // their places in the summary, as are the next
  RecentSlots<std::uint32_t> recent_edits_;
  Record record_;
};

// A run's control records as they stand in the WAL, and the memory that they lie in.
struct ControlRecords {
  Buffer bytes;
  std::vector<RawRecord> records;
};

// Bounds the xids of the records that a reader has handed out. A transaction's own xid precedes those of its
// subtransactions, so the bound holds for it too.
class KnownWriters {
 public:
  void note(Xid xid) {
    if (xid != Xid{} && (!newest_ || precedes(*newest_, xid))) newest_ = xid;
  }
  bool excludes(Xid xid) {
    if (xid == Xid{} || !newest_ || !precedes(*newest_, xid)) return false;
    // Xids compare only within half their range, so the bound must not fall far behind.
    constexpr std::uint32_t kMaxLag = 1U << 30;
    note(Xid{raw(xid) - kMaxLag});
    return true;
  }

 private:
  std::optional<Xid> newest_;
};

// Those that `options` ask for and that start at or after `start`.
ControlRecords unpack_control_records(const RunSummary& run, const ReadOptions& options, Lsn start,
                                      KnownWriters& writers);

// Whether files may belong to other relations after this control record, or relations have other names.
bool may_reassign_files(RawRecord record);

}  // namespace walsift
