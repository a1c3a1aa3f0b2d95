#include "redo/pages/redo_window.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

// Other cores have written what this one reads, so it asks for it some way ahead.
constexpr std::size_t kStepsPrefetched = 16;
constexpr std::size_t kChangesPrefetched = 16;

void prefetch_change(const PendingChange& change) {
  prefetch_line(&change.lsn);
  prefetch_line(&change.block);
}

}  // namespace

void RedoWindow::seal(ShareMask shares, bool lends) {
  shares_ = shares;
  lends_ = lends;
  progress_.resize(share_count_);
  told_.resize(share_count_);
  for_each_share(shares, [&](std::uint32_t share) { progress_[share].stopped_at = first(); });
}

void RedoWindow::clear() {
  for_each_share(std::exchange(shares_, 0), [&](std::uint32_t share) {
    ShareProgress& progress = progress_[share];
    progress.piece = progress.record = 0;
    progress.blocks.clear();
    progress.runs.clear();
    told_[share] = {};
  });
  pieces_.clear();
  joined_.reset();
  next_piece_ = next_record_ = 0;
}

ShareMask RedoWindow::unfinished() const {
  ShareMask result = 0;
  for_each_share(shares_, [&](std::uint32_t share) {
    if (progress_[share].stopped_at != kMaxLsn) result |= ShareMask{1} << share;
  });
  return result;
}

bool RedoWindow::tell() {
  const ShareProgress* slowest = nullptr;
  for_each_share(unfinished(), [&](std::uint32_t share) {
    if (slowest == nullptr || progress_[share].stopped_at < slowest->stopped_at) slowest = &progress_[share];
  });
  for (; next_piece_ < pieces_.size(); ++next_piece_, next_record_ = 0) {
    const auto& [routed, stretch] = pieces_[next_piece_];
    try {
      if (!tell(pieces_[next_piece_], slowest != nullptr ? slowest->stopped_at : kMaxLsn)) {
        if (slowest != nullptr && slowest->failure) std::rethrow_exception(slowest->failure);
        drop_told_blocks();
        return false;
      }
    } catch (Error& error) {
      error.locate(place_text(routed->chunk->file, place_.position));
      throw;
    }
    if (place_.halted) break;
    if (place_.stopped || stretch.end == routed->records.size()) context_.listener.pause();
    if (place_.stopped) break;
  }
  return true;
}

// Returns false if it has got no further than `until`.
bool RedoWindow::tell(const WindowPiece& piece, Lsn until) {
  const RoutedRecords& routed = *piece.routed;
  const auto records = routed.records.first(piece.stretch.end);
  const auto last =
      until == kMaxLsn ? records.end() : std::ranges::lower_bound(records, until, {}, &RawRecord::lsn);
  const auto end = static_cast<std::size_t>(last - records.begin());
  for (std::size_t index = std::max(next_record_, piece.stretch.begin); index < end; ++index) {
    prefetch_line(&records[std::min(index + 4 * kStepsPrefetched, end - 1)]);
    prefetch_line(&routed.steps[std::min(index + 4 * kStepsPrefetched, end - 1)]);
    if (const std::size_t ahead = index + kStepsPrefetched; ahead < end && routed.steps[ahead].is_shown) {
      prefetch_line(records[ahead].data);
      prefetch_line(records[ahead].data + 48);
    }
    const RoutedRecords::Step step = routed.steps[index];
    const FileUse* const use = step.has_blocks ? &routed.files[step.file].use : nullptr;
    if (!step.is_shown && (use == nullptr || (use->redo < FileUse::Redo::kTuples && !use->shows_records)))
      continue;
    place_.position = records[index].lsn;
    tell_record(routed, index);
    if (place_.stopped) {
      if (!place_.halted) place_.position = place_.position + 1;
      return true;
    }
  }
  next_record_ = end;
  place_.position = end == records.size() ? records.back().lsn + 1 : until;
  return end == records.size();
}

// It moves `index` on to the last record that it has told of.
[[gnu::always_inline]] inline void RedoWindow::tell_record(const RoutedRecords& routed, std::size_t& index) {
  const RoutedRecords::Step step = routed.steps[index];
  const RawRecord record = routed.records[index];
  bool is_shown = step.is_shown;
  if (step.has_blocks) {
    const FileUse& use = routed.files[step.file].use;
    const ShareMask shares = use.redo >= FileUse::Redo::kTuples ? routed.shares[index] : 0;
    if ((shares & (shares - 1)) != 0) {
      tell_joined(use, shares, record, step.xid);
    } else if (shares != 0) {
      const auto share = static_cast<std::uint32_t>(std::countr_zero(shares));
      Lsn lsn = record.lsn;
      for (Found found; !(found = next_found(share, lsn)).changes.empty();) {
        tell_changes(use, found, record, step.xid);
        if (found.further_records == 0) continue;
        index += found.further_records;
        place_.position = lsn = routed.records[index].lsn;
      }
    }
    is_shown |= use.shows_records;
  }
  if (!is_shown) return;
  record_.decode(record, context_.major);
  context_.listener.take_record(record_);
}

// None if the share has no more of that record.
inline RedoWindow::Found RedoWindow::next_found(std::uint32_t share, Lsn lsn) {
  Told& told = told_[share];
  const ShareProgress& progress = progress_[share];
  if (told.rest.empty() && !find_more(progress, told)) return {};
  const std::span<PendingChange> rest = told.rest;
  if (rest.front().lsn != lsn) return {};
  if (rest.size() > kChangesPrefetched) prefetch_change(rest[kChangesPrefetched]);
  const FoundRun run = progress.runs[told.runs++];
  told.rest = rest.subspan(run.changes);
  return {run.kind, run.further_records, rest.first(run.changes)};
}

// A share that has stopped early may since have added to the block at hand.
bool RedoWindow::find_more(const ShareProgress& progress, Told& told) {
  if (told.runs == progress.runs.size()) return false;
  if (told.within == progress.blocks[told.blocks]->changes().size()) {
    ++told.blocks;
    told.within = 0;
  }
  told.rest = progress.blocks[told.blocks]->changes().subspan(told.within);
  told.within += told.rest.size();
  std::ranges::for_each(told.rest.first(std::min(told.rest.size(), kChangesPrefetched)), prefetch_change);
  return true;
}

inline void RedoWindow::tell_changes(const FileUse& use, Found found, RawRecord record, Xid xid) {
  if (found.kind != TupleChange::Kind::kImage) {
    context_.listener.take_changes(use, found.kind, xid, found.changes);
    return;
  }
  record_.decode(record, context_.major);
  context_.listener.take_image(use, record_, found.changes.front());
}

// For a record whose pages lie in several shares. It is told as one share alone would have found it.
void RedoWindow::tell_joined(const FileUse& use, ShareMask shares, RawRecord record, Xid xid) {
  joining_.clear();
  const PendingChange* departure = nullptr;
  for_each_share(shares, [&](std::uint32_t share) {
    for (Found found; !(found = next_found(share, record.lsn)).changes.empty();) {
      if (found.kind == TupleChange::Kind::kDeparture) {
        departure = found.changes.data();
      } else {
        joining_.push_back(found);
      }
    }
  });
  std::ranges::sort(joining_, {}, [](Found found) {
    return std::pair(found.kind != TupleChange::Kind::kImage, found.changes.front().index);
  });
  for (Found found : joining_) {
    if (found.kind == TupleChange::Kind::kUpdate && departure != nullptr)
      found.changes = {&join(found.changes.front(), *departure), 1};
    tell_changes(use, found, record, xid);
  }
}

// A change that is lent must have both of its tuples in its own block.
PendingChange& RedoWindow::join(PendingChange& arrival, const PendingChange& departure) {
  arrival.before = departure.before;
  arrival.is_plain &= departure.is_plain;
  if (arrival.block == nullptr) return arrival;
  if (!joined_ || !joined_->has_room(arrival.before.size() + arrival.after.size()))
    joined_ = context_.blocks.take();
  PendingChange& whole = joined_->add(arrival, /*copies_after=*/true);
  whole.block = joined_.get();
  return whole;
}

void RedoWindow::drop_told_blocks() {
  for_each_share(shares_, [&](std::uint32_t share) {
    const auto drop_first = [](auto& list, std::size_t& count) {
      list.erase(list.begin(), list.begin() + static_cast<std::ptrdiff_t>(std::exchange(count, 0)));
    };
    drop_first(progress_[share].blocks, told_[share].blocks);
    drop_first(progress_[share].runs, told_[share].runs);
  });
}

}  // namespace walsift
