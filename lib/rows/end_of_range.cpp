#include "rows/end_of_range.h"

#include "wal/range/resolve.h"

namespace walsift {

void check_end_of_range(Lsn position, Lsn end, const Landmarks& landmarks, const DecodeOptions& options,
                        const WalSource& wal, DecodeSummary& summary) {
  check_end_reached(position, end, wal);
  if (end != kMaxLsn) return;
  const std::optional<Error> early = find_early_end(landmarks, options.range.timeline, wal);
  if (!early) {
    if (const auto warning = unfinished_segment_warning(landmarks, wal, position)) summary.warn(*warning);
    return;
  }
  if (!options.source.trust_catalog) throw Error(*early);
  summary.trusted_catalog = true;
  summary.warn(early->summary());
}

}  // namespace walsift
