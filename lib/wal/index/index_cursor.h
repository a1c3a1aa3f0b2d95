// One reader's view of the index: it looks up what earlier passes have learnt, and stores what this one does.
// A summary counts only for the very files that it was made from. Their stamps are taken before the first
// byte is read, and again before a summary is stored.
#pragma once

#include <map>
#include <optional>
#include <unordered_set>

#include "storage/cache/segment_cache.h"
#include "wal/index/segment_summary.h"
#include "wal/slice.h"

namespace walsift {

// For the reader's own thread. A run that it gives lasts until the next call.
class IndexCursor {
 public:
  // Borrows both.
  IndexCursor(const LineageView& source, const ReadOptions& options);
  IndexCursor(const IndexCursor&) = delete;
  IndexCursor& operator=(const IndexCursor&) = delete;
  ~IndexCursor();

  // To be asked before the segment that holds `lsn` is read.
  bool lacks_summaries(Lsn lsn);
  void add(RunSummary run);
  // Stores what was added to the segments before the one that holds `lsn`, and lets go of them.
  void leave(Lsn lsn);
  // The same for all, so that the files are looked at anew.
  void leave_all();

  // The run that has the first record at or after `start`.
  const RunSummary* run_from(Lsn start);
  // The run that has the record which is due at `next`, if that follows the one at `previous`.
  const RunSummary* run_after(Lsn previous, Lsn next);
  // For messages.
  const std::string& path_at(Lsn lsn) { return entry(lsn).path; }

  // Whether the pass wants nothing of the run but its control records.
  bool may_pass_over(const RunSummary& run, Lsn position);
  // The first byte from `lsn` on that will probably be read, by the answers so far. It looks up to `until`.
  Lsn next_needed(Lsn lsn, Lsn until);

 private:
  struct Entry {
    std::optional<CacheKey> key;  // nothing if the files cannot be told from others
    std::string path;
    std::optional<SegmentSummary> summary;  // once it has been looked up
    bool has_grown = false;
  };

  Lsn segment_of(Lsn lsn) const { return round_down(lsn, source_.segment_size()); }
  Entry stamp(Lsn segment) const;
  Entry& entry(Lsn lsn);
  SegmentSummary& summary(Lsn lsn);
  std::optional<std::string> further_keys(const RunSummary& run, bool anew);
  void store(Lsn segment, Entry& stored);
  bool must_be_read(const RunSummary& run) const;
  bool is_followed(const TouchedFile& touched, Lsn position);

  const LineageView& source_;
  const ReadOptions& options_;
  RmgrMask wanted_;
  std::map<Lsn, Entry> entries_;
  std::unordered_set<RelFile> unfollowed_;
  RelFile followed_;                     // the last that was
  std::size_t trust_ = 0, unasked_ = 0;  // for how many runs that answer stands, and for how many it has
};

}  // namespace walsift
