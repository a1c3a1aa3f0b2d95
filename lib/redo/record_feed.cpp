#include "redo/record_feed.h"

#include <algorithm>

namespace walsift {
namespace {

constexpr std::uint64_t kSliceHeld = 256 << 10;  // by a stretch, however few its records
constexpr std::uint64_t kLargestOffer = 4 << 20;
// A scanner that is further ahead does not wait for the reader. One that reads alone asks again this often.
constexpr std::uint64_t kWithinReach = std::uint64_t{256} << 20;
constexpr auto kFeedTick = std::chrono::milliseconds(50);
// Even if no scanner waits, new databases are to be found.
constexpr auto kLongestHold = std::chrono::seconds(60);

}  // namespace

std::uint64_t RecordFeed::Held::memory() const { return std::max(stretch.end - begin, kSliceHeld); }

void RecordFeed::begin(const Lineage& lineage, Lsn start) {
  const std::lock_guard lock(mutex_);
  lineage_ = lineage;
  window_.clear();
  held_ = 0;
  head_ = start;
  is_resting_ = false;
}

void RecordFeed::serve(Oid database, Lsn since) {
  const std::lock_guard lock(mutex_);
  takers_[database].since = since;
}

void RecordFeed::add(Stretch stretch, const std::atomic<bool>& stop) {
  std::unique_lock lock(mutex_);
  if (stretch.end <= head_) return;
  is_resting_ = false;
  const Lsn begin = std::exchange(head_, stretch.end);
  held_ += window_.emplace_back(Held{begin, std::move(stretch)}).memory();
  added_.notify_all();
  for (auto& [database, taker] : takers_) {
    if (taker.is_at_end && must_rise(database, taker)) taker.roused.notify_one();
  }
  while (held_ > memory_ && window_.size() > 2) make_room(lock, stop);
}

void RecordFeed::make_room(std::unique_lock<std::mutex>& lock, const std::atomic<bool>& stop) {
  const Lsn oldest_end = window_.front().stretch.end;
  const auto holds_up = [&](const auto& each) {
    return each.second.is_awaited && each.second.position < oldest_end;
  };
  const auto waits = [&](const auto& each) {
    return each.second.is_awaited && each.second.position >= head_;
  };
  const auto began = std::chrono::steady_clock::now();
  while (!stop && std::ranges::any_of(takers_, holds_up) &&
         std::chrono::steady_clock::now() - began <
             (std::ranges::any_of(takers_, waits) ? patience_ : kLongestHold)) {
    taken_.wait_for(lock, kFeedTick);
  }
  for (auto& each : takers_) each.second.is_awaited = each.second.is_awaited && !holds_up(each);
  held_ -= window_.front().memory();
  window_.pop_front();
}

void RecordFeed::set_resting(bool is_resting) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_resting_, is_resting)) added_.notify_all();
}

void RecordFeed::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  added_.notify_all();
}

void RecordFeed::set_awaited(Oid database, bool is_awaited) {
  const std::lock_guard lock(mutex_);
  const auto taker = takers_.find(database);
  if (taker == takers_.end()) return;
  taker->second.is_awaited = is_awaited;
  taker->second.position = {};
  taken_.notify_all();
}

RecordFeed::Offer RecordFeed::take(const WalSource& wal, Oid database, Lsn position, bool polls) {
  using Kind = Offer::Kind;
  std::unique_lock lock(mutex_);
  Offer alone{Kind::kReadAlone, position + kWithinReach};
  const auto found = takers_.find(database);
  if (found == takers_.end() || wal.lineage.branches != lineage_.branches) return alone;
  Taker& taker = found->second;
  taker.position = position;
  taker.is_at_end = false;
  taken_.notify_all();
  const Lsn first = std::max(taker.since, window_.empty() ? head_ : window_.front().begin);
  if (position < first) return {Kind::kReadAlone, first};
  taker.is_awaited = true;
  if (position < head_) {
    Offer offer = offer_records(wal, database, position, polls);
    taker.is_at_end = offer.kind == Kind::kEndOfWal;
    return offer;
  }
  if (is_closed_ || position - head_ > kWithinReach) return alone;
  taker.is_at_end = is_resting_ && polls;
  if (is_resting_) return polls ? Offer{Kind::kEndOfWal} : alone;
  added_.wait_for(lock, kFeedTick);
  return {Kind::kRecords, position};
}

bool RecordFeed::rest(Oid database, std::chrono::steady_clock::time_point deadline, bool eager) {
  std::unique_lock lock(mutex_);
  const auto found = takers_.find(database);
  if (found == takers_.end() || !found->second.is_at_end) return false;
  Taker& taker = found->second;
  taker.is_eager = eager;
  taker.roused.wait_until(lock, deadline, [&] { return must_rise(database, taker); });
  taker.is_at_end = false;
  return true;
}

bool RecordFeed::must_rise(Oid database, const Taker& taker) const {
  std::uint64_t untaken = 0;
  for (auto held = window_.rbegin(); held != window_.rend() && held->stretch.end > taker.position; ++held) {
    untaken += held->memory();
    if (untaken > memory_ / 2 || (taker.is_eager && held->stretch.records.contains(database))) return true;
  }
  return false;
}

// A scanner must be able to read again what it was given, and must have heard of a promotion before it gets
// the WAL that came with that. So it gets nothing from files that its own archive does not list yet.
RecordFeed::Offer RecordFeed::offer_records(const WalSource& wal, Oid database, Lsn position, bool polls) {
  Offer offer{Offer::Kind::kRecords, position};
  auto held =
      std::ranges::upper_bound(window_, position, {}, [](const Held& each) { return each.stretch.end; });
  const std::uint64_t listing = wal.archive.listing();
  if (held->stretch.listing > listing)
    return {polls ? Offer::Kind::kEndOfWal : Offer::Kind::kReadAlone, held->stretch.end};
  for (; held != window_.end() && held->stretch.listing <= listing && offer.until - position < kLargestOffer;
       ++held) {
    offer.until = held->stretch.end;
    if (const auto own = held->stretch.records.find(database); own != held->stretch.records.end())
      offer.records.insert(offer.records.end(), own->second.begin(), own->second.end());
  }
  return offer;
}

}  // namespace walsift
