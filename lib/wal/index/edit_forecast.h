// Which tuples the coming WAL updates or deletes, as far as the index knows. Redo need keep no others. It is
// only a hint: it may name too many, and a tuple that it misses makes the scan start again without it.
#pragma once

#include <bit>
#include <vector>

#include "base/prefetch.h"
#include "wal/index/run_summary.h"

namespace walsift {

struct WalSource;

struct ForecastRequest {
  Lsn from;                 // for the pages that are logged from here on
  std::size_t overrun = 0;  // how far past its expiry it may still be used
  std::size_t memory = 0;
};

class EditForecast {
 public:
  // One that knows nothing.
  EditForecast() = default;
  // For a pass that ends at `end`.
  EditForecast(const WalSource& wal, const ForecastRequest& request, Lsn end);

  bool is_known() const { return !words_.empty(); }
  // From here on a new one should be asked for.
  Lsn expiry() const { return expiry_; }

  bool has(Oid file_number, Tid tid) const {
    const EditedTuples wanted = EditedTuples::of(file_number, tid);
    return (word(wanted.place) & wanted.bits) != 0;
  }

  void prefetch(Oid file_number, std::uint32_t block) const {
    prefetch_line(&word(EditedTuples::of(file_number, {block, 0}).place));
  }

  // Calls `visit` with each of the page's line pointers that it has, up to `last`, in rising order.
  void for_each_offset(Oid file_number, Tid last, auto&& visit) const {
    for (std::uint16_t first = 0; first <= last.offset; first += EditedTuples::kWidth) {
      std::uint32_t bits = word(EditedTuples::of(file_number, {last.block, first}).place);
      for (; bits != 0; bits &= bits - 1) {
        const auto offset = static_cast<std::uint16_t>(first + std::countr_zero(bits));
        if (offset <= last.offset) visit(offset);
      }
    }
  }

 private:
  const std::uint32_t& word(std::uint32_t place) const { return words_[place & (words_.size() - 1)]; }

  std::vector<std::uint32_t> words_;  // a power of two of them; places that meet in one share its bits
  Lsn expiry_;
};

}  // namespace walsift
