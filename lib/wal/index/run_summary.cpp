// Most control records are commits that differ from the one before only in their places, xid and time. Such
// a one is packed as those differences, in about seven bytes. All numbers but the LSN are varints:
//   whole:         | 0 | LSN : 8 | the record |
//   like the last: | distance from it | distance from its own predecessor | xid's rise | time's rise |

#include "wal/index/run_summary.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/cursor.h"
#include "base/error.h"
#include "base/varint.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "wal/record_scan.h"

namespace walsift {
namespace {

constexpr RmgrMask kControlRmgrs =
    mask_of(Rmgr::kXlog) | mask_of(Rmgr::kTransaction) | mask_of(Rmgr::kStorage) | mask_of(Rmgr::kDatabase) |
    mask_of(Rmgr::kTablespace) | mask_of(Rmgr::kMultiXact) | mask_of(Rmgr::kRelMap) | mask_of(Rmgr::kStandby);

constexpr std::size_t kXidOffset = 4, kPreviousOffset = 8, kInfoOffset = 16;
constexpr std::size_t kTimeOffset = RawRecord::kHeaderSize + 2, kAfterTime = kTimeOffset + sizeof(Timestamp);
// With flags and a database. A dropped file or an invalidation would not fit.
constexpr std::size_t kMaxPlainEnd = kAfterTime + 12;
constexpr std::size_t kUsualPackedSize = 6, kMaxReservedRecords = 1024;

bool is_plain_end(RawRecord record) {
  return record.rmgr() == Rmgr::kTransaction && record.size() >= kAfterTime && record.size() <= kMaxPlainEnd;
}

bool is_like(RawRecord record, RawRecord model) {
  return model.data != nullptr && record.size() == model.size() &&
         load<std::uint32_t>(record.data + kInfoOffset) == load<std::uint32_t>(model.data + kInfoOffset) &&
         load<std::uint16_t>(record.data + RawRecord::kHeaderSize) ==
             load<std::uint16_t>(model.data + RawRecord::kHeaderSize) &&
         std::equal(record.data + kAfterTime, record.data + record.size(), model.data + kAfterTime);
}

std::uint8_t* put_varint(std::uint8_t* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<std::uint8_t>(value | 0x80);
  *out++ = static_cast<std::uint8_t>(value);
  return out;
}

// A difference that has wrapped around is small too.
std::uint64_t zigzag(std::uint64_t rise) { return rise << 1 ^ (0 - (rise >> 63)); }
std::uint64_t unzigzag(std::uint64_t packed) { return packed >> 1 ^ (0 - (packed & 1)); }

void pack_differences(RawRecord record, RawRecord model, Buffer& packed) {
  constexpr std::size_t kLongestVarint = 10;
  std::uint8_t* const start = packed.prepare(4 * kLongestVarint);
  std::uint8_t* out = put_varint(start, record.lsn - model.lsn);
  out = put_varint(out, record.lsn - record.previous());
  out = put_varint(out, zigzag(std::uint64_t{raw(record.xid())} - raw(model.xid())));
  out = put_varint(out, zigzag(load<std::uint64_t>(record.data + kTimeOffset) -
                               load<std::uint64_t>(model.data + kTimeOffset)));
  packed.advance(static_cast<std::size_t>(out - start));
}

// The last plain commit or abort, while unpacking. Its checksum is made only when it is wanted.
struct PlainEnd {
  void take_differences(std::uint64_t distance, ByteCursor& in) {
    lsn = lsn + distance;
    store(&bytes[kPreviousOffset], lsn.value - read_varint(in, "a summary"));
    store(&bytes[kXidOffset],
          static_cast<std::uint32_t>(raw(record().xid()) + unzigzag(read_varint(in, "a summary"))));
    store(&bytes[kTimeOffset],
          load<std::uint64_t>(&bytes[kTimeOffset]) + unzigzag(read_varint(in, "a summary")));
    if (!is_plain_end(record())) throw Error("the WAL index has a commit that follows no other");
  }
  RawRecord record() const { return {bytes.data(), lsn}; }

  std::array<std::uint8_t, kMaxPlainEnd> bytes{};
  Lsn lsn;
};

RawRecord take_whole(ByteCursor& in) {
  const auto lsn = in.read<Lsn>("LSN");
  const std::size_t size = read_at<std::uint32_t>(in.rest(), 0, "record length");
  return {in.take(std::max(size, RawRecord::kHeaderSize), "record").data(), lsn};
}

bool is_idle_end(RawRecord record, KnownWriters& writers) {
  const XactOp op = xact_op(record.info());
  return (op == XactOp::kCommit || op == XactOp::kAbort) && writers.excludes(record.xid());
}

// The line pointer whose earlier tuple the heap record needs; 0 if there is none.
std::uint16_t old_offset_of(const Record& record) {
  switch (heap_op(record.info())) {
    case HeapOp::kDelete: return parse_heap_delete(record).offset;
    case HeapOp::kUpdate:
    case HeapOp::kHotUpdate: return parse_heap_update(record).old_offset;
    case HeapOp::kConfirm: return parse_heap_confirm(record);
    default: return 0;
  }
}

void join_uses(std::vector<FileActivity>& files) {
  std::ranges::sort(files, {}, [](const FileActivity& use) { return use.touched.file; });
  std::size_t kept = 0;
  for (const FileActivity& use : files) {
    if (kept > 0 && files[kept - 1].touched.file == use.touched.file) {
      files[kept - 1].absorb(use);
    } else {
      files[kept++] = use;
    }
  }
  files.resize(kept);
}

}  // namespace

RmgrMask mask_of(const std::bitset<256>& rmgrs) {
  RmgrMask mask = 0;
  for (std::size_t rmgr = 0; rmgr < rmgrs.size(); ++rmgr) {
    if (rmgrs[rmgr]) mask |= mask_of(static_cast<Rmgr>(rmgr));
  }
  return mask;
}

// The first commit of a run is packed whole, so the two can simply be joined.
void RunSummary::prepend(const RunSummary& earlier) {
  previous = earlier.previous;
  begin = earlier.begin;
  for (const FileActivity& use : earlier.files) {
    auto place = std::ranges::lower_bound(files, use.touched.file, {},
                                          [](const FileActivity& each) { return each.touched.file; });
    if (place == files.end() || place->touched.file != use.touched.file) place = files.insert(place, use);
    place->absorb(use);
  }
  control.insert(0, earlier.control);
  unkept |= earlier.unkept;
  redo_point = std::max(redo_point, earlier.redo_point);
  edited.insert(edited.end(), earlier.edited.begin(), earlier.edited.end());
  lacks_edits |= earlier.lacks_edits;
}

// Small transactions keep theirs, which take about as much as their commits.
void RunSummary::drop_bulky_edits() {
  constexpr std::size_t kAlwaysKept = 256, kWalPerByte = 64;
  const std::size_t budget = kAlwaysKept + (end - begin) / kWalPerByte + 3 * control.size();
  if (edited.size() * sizeof(EditedTuples) <= budget) return;
  edited = std::vector<EditedTuples>();
  lacks_edits = true;
}

RunSummariser::RunSummariser(const Major& major, std::size_t span)
    : major_(major),
      compressed_(major.image_flags.pglz | major.image_flags.lz4 | major.image_flags.zstd),
      budget_(std::max(span / 8, std::size_t{32} << 10)) {}

void RunSummariser::add_blockless(RawRecord record) {
  if (record.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(record.info()))) add_checkpoint(record);
  const RmgrMask rmgr = mask_of(record.rmgr());
  if ((rmgr & kControlRmgrs & ~summary_.unkept) == 0 || control_.size() + record.size() > budget_) {
    summary_.unkept |= rmgr;
    return;
  }
  if (is_like(record, model_)) {
    pack_differences(record, model_, control_);
  } else {
    control_.append('\0');
    control_.append_raw(record.lsn);
    control_.append({record.data, record.size()});
  }
  if (is_plain_end(record)) model_ = record;
}

void RunSummariser::add_checkpoint(RawRecord record) try {
  record_.decode(record, major_);
  summary_.redo_point = parse_checkpoint(record_).redo;
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a pass that wants the record refuses it
}

void RunSummariser::add_edit(RawRecord record) try {
  record_.decode(record, major_);
  const std::uint16_t offset = old_offset_of(record_);
  if (offset == 0 || record_.blocks().empty()) return;
  const BlockRef& block = old_page_of(record_);
  const EditedTuples tuples = EditedTuples::of(block.file.number, {block.number, offset});
  std::uint32_t& slot = recent_edits_.of(tuples.place);
  if (slot < summary_.edited.size() && summary_.edited[slot].place == tuples.place) {
    summary_.edited[slot].bits |= tuples.bits;
  } else {
    slot = static_cast<std::uint32_t>(summary_.edited.size());
    summary_.edited.push_back(tuples);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a pass that wants the record refuses it
}

RunSummary RunSummariser::finish(const RunPlaces& places) {
  static_cast<RunPlaces&>(summary_) = places;
  join_uses(summary_.files);
  summary_.files.shrink_to_fit();
  summary_.control = control_.text();
  return std::move(summary_);
}

ControlRecords unpack_control_records(const RunSummary& run, const ReadOptions& options, Lsn start,
                                      KnownWriters& writers) {
  ControlRecords unpacked;
  const std::size_t expected = std::min(run.control.size() / kUsualPackedSize, kMaxReservedRecords);
  unpacked.records.reserve(expected);
  unpacked.bytes.prepare(expected * align_up(kMaxPlainEnd, 8));
  PlainEnd plain;
  for (ByteCursor in(to_bytes(run.control)); !in.empty();) {
    const std::uint64_t distance = read_varint(in, "a summary");
    if (distance != 0) plain.take_differences(distance, in);
    const RawRecord record = distance != 0 ? plain.record() : take_whole(in);
    if (distance == 0 && is_plain_end(record)) {
      std::memcpy(plain.bytes.data(), record.data, record.size());
      plain.lsn = record.lsn;
    }
    if (record.lsn < start || !options.rmgrs[static_cast<std::size_t>(record.rmgr())]) continue;
    // The last always comes, so that a pass that then meets damage stands where it would with all.
    if (options.skips_idle_ends && distance != 0 && !in.empty() && is_idle_end(record, writers)) continue;
    writers.note(record.xid());
    std::uint8_t* const copy = unpacked.bytes.extend(align_up(record.size(), 8));
    std::memcpy(copy, record.data, record.size());
    unpacked.records.push_back({nullptr, record.lsn});
    if (distance != 0) store(copy + kRecordChecksumOffset, record_checksum({copy, record.lsn}));
  }
  // The bytes have moved as they grew.
  const std::uint8_t* data = unpacked.bytes.data();
  for (RawRecord& record : unpacked.records) {
    record.data = data;
    data += align_up(record.size(), 8);
  }
  return unpacked;
}

bool may_reassign_files(RawRecord record) {
  switch (record.rmgr()) {
    case Rmgr::kTransaction: return record.size() > kMaxPlainEnd;
    case Rmgr::kStorage:
    case Rmgr::kDatabase:
    case Rmgr::kRelMap: return true;
    default: return false;
  }
}

}  // namespace walsift
