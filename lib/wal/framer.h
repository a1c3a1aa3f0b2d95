// The careful path: it joins one record at a time from its pages, and says exactly what is wrong with it by
// throwing a WalError.
#pragma once

#include <optional>

#include "wal/slice_queue.h"

namespace walsift {

class Framer {
 public:
  Framer(const LineageView& source, SliceQueue& slices) : source_(source), slices_(slices) {}

  // The first boundary on the page at `page`, or after it if a record covers the page.
  Lsn first_boundary(Lsn page);

  // Copies the record that is due at `at` into `bytes`.
  RawRecord read(RecordBoundary at, Buffer& bytes);

  // Throws if the file ends before the segment that holds `lsn` does, and is not still growing.
  void check_file_length(Lsn lsn);

  // Whether the segment that holds `lsn` has only zeros from there on.
  bool is_zero_from(Lsn lsn);

  // The first sound record that starts in [from, until) and follows the record at `after`, at any distance.
  std::optional<Lsn> find_sound_record(Lsn from, Lsn until, Lsn after);

 private:
  RawRecord read_unchecked(Lsn next, Buffer& bytes);
  bool is_leftover(RawRecord record, Lsn due_after);
  void check_across_segments(RawRecord record);
  const Slice& checked_page(Lsn page, Lsn needed_until);
  std::size_t size_at(Lsn start);
  std::optional<Lsn> join(Lsn start, std::size_t size, Buffer& bytes, std::optional<Lsn>& misfit);
  bool has_damaged_size(Lsn start, Lsn page);
  [[noreturn]] void blame_misfit(Lsn start, Lsn page, bool record_is_sound);
  [[noreturn]] void fail(Fault fault, Lsn lsn, const std::string& cause);
  std::optional<Lsn> find_on_page(Lsn from, Lsn after);

  const LineageView& source_;
  SliceQueue& slices_;
};

}  // namespace walsift
