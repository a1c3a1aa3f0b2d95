// As it is stored, a run after the other:
//   | previous, last, begin, end, redo point : 40 | unkept : 4 | lacks edits : 1 | files : 24 each |
//   | edited tuples : 8 each | control records | further keys |
// Each of the last four follows its length in bytes : 4.

#include "wal/index/segment_summary.h"

#include <algorithm>

#include "base/cursor.h"
#include "base/error.h"

namespace walsift {
namespace {

static_assert(sizeof(FileActivity) == 24 && sizeof(EditedTuples) == 8,
              "a new layout needs a new version in the segment's key");

void put_counted(Buffer& out, Bytes bytes) {
  out.append_raw(static_cast<std::uint32_t>(bytes.size()));
  out.append(bytes);
}

Bytes take_counted(ByteCursor& in) { return in.take(in.read<std::uint32_t>("length"), "part"); }

template <class Item>
void put_list(Buffer& out, const std::vector<Item>& items) {
  put_counted(out, {reinterpret_cast<const std::uint8_t*>(items.data()), items.size() * sizeof(Item)});
}

template <class Item>
std::vector<Item> take_list(ByteCursor& in) {
  const Bytes bytes = take_counted(in);
  if (bytes.size() % sizeof(Item) != 0) throw Error("a list ends within an item");
  std::vector<Item> items(bytes.size() / sizeof(Item));
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(items.data()));
  return items;
}

RunSummary take_run(ByteCursor& in) {
  RunSummary run;
  for (Lsn* const lsn : {&run.previous, &run.last, &run.begin, &run.end, &run.redo_point})
    *lsn = in.read<Lsn>("LSN");
  run.unkept = in.read<RmgrMask>("resource managers");
  run.lacks_edits = in.read<std::uint8_t>("flag") != 0;
  run.files = take_list<FileActivity>(in);
  run.edited = take_list<EditedTuples>(in);
  run.control = as_text(take_counted(in));
  run.further_keys = as_text(take_counted(in));
  if (run.previous >= run.last || run.begin > run.last || run.last >= run.end)
    throw Error("a run is out of order");
  return run;
}

}  // namespace

SegmentSummary SegmentSummary::parse(std::string_view stored) {
  SegmentSummary summary;
  try {
    for (ByteCursor in(to_bytes(stored)); !in.empty();) summary.add(take_run(in));
  } catch (const Error&) {
    return {};
  }
  return summary;
}

std::string SegmentSummary::stored() const {
  Buffer out;
  for (const RunSummary& run : runs_) {
    for (const Lsn lsn : {run.previous, run.last, run.begin, run.end, run.redo_point}) out.append_raw(lsn);
    out.append_raw(run.unkept);
    out.append_raw(run.lacks_edits);
    put_list(out, run.files);
    put_list(out, run.edited);
    put_counted(out, to_bytes(run.control));
    put_counted(out, to_bytes(run.further_keys));
  }
  return std::string(out.text());
}

bool SegmentSummary::add(RunSummary run) {
  if (covers(run.previous, run.last)) return false;
  const auto first = std::ranges::lower_bound(runs_, run.previous, {}, &RunSummary::previous);
  const auto beyond =
      std::find_if(first, runs_.end(), [&](const RunSummary& each) { return each.last > run.last; });
  runs_.insert(runs_.erase(first, beyond), std::move(run));
  return true;
}

const RunSummary* SegmentSummary::run_from(Lsn lsn) const {
  const auto run = std::ranges::lower_bound(runs_, lsn, {}, &RunSummary::last);
  return run != runs_.end() && run->previous < lsn ? &*run : nullptr;
}

const RunSummary* SegmentSummary::run_over(Lsn lsn) const {
  const auto run = std::ranges::upper_bound(runs_, lsn, {}, &RunSummary::end);
  return run != runs_.end() && run->begin <= lsn ? &*run : nullptr;
}

bool SegmentSummary::covers(Lsn previous, Lsn last) const {
  while (previous < last) {
    const RunSummary* const run = run_from(previous + 1);
    if (run == nullptr) return false;
    previous = run->last;
  }
  return true;
}

bool SegmentSummary::is_whole(Lsn begin, Lsn end) const {
  return !runs_.empty() && runs_.front().previous < begin && runs_.back().end >= end &&
         covers(runs_.front().previous, runs_.back().last);
}

}  // namespace walsift
