#include "redo/pages/heap_redo.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <utility>
#include <variant>

#include "base/memory_shares.h"
#include "redo/pages/keeping_policy.h"
#include "redo/pages/redo_window.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxShares = 8 * sizeof(ShareMask);
constexpr std::size_t kMinShareMemory = 1 << 20;
constexpr std::size_t kWindowPerThread = 512 << 10;
constexpr std::size_t kFewRecords = 128;  // to route them costs less than to hand them to a job

// Records that span a little more than a part are not cut.
bool stays_whole(std::span<const RawRecord> records, std::size_t part) {
  return records.back().lsn - records.front().lsn < part * 3 / 2;
}

// One has a list for each share, and most would be freed on another thread than they were made on.
std::shared_ptr<RoutedRecords> lend_routes(const ObjectPool<RoutedRecords>& spares,
                                           std::shared_ptr<const RecordChunk> chunk,
                                           std::span<const RawRecord> records) {
  std::unique_ptr<RoutedRecords> routed = spares.take();
  if (!routed) routed = std::make_unique<RoutedRecords>();
  routed->chunk = std::move(chunk);
  routed->records = records;
  return spares.lend(std::move(routed), [](RoutedRecords& used) {
    used.chunk.reset();
    return true;
  });
}

}  // namespace

RedoSizes RedoSizes::fitting(unsigned threads, std::size_t memory) {
  RedoSizes sizes{.page_memory = kPageShare.of(memory), .change_memory = kChangeShare.of(memory)};
  const std::size_t most = std::clamp<std::size_t>(sizes.page_memory / kMinShareMemory, 1, kMaxShares);
  sizes.shares =
      static_cast<std::uint32_t>(std::min<std::size_t>(std::bit_ceil(threads), std::bit_floor(most)));
  // One thread does best with what fits its core's own cache.
  sizes.window = threads == 1
                     ? sizes.part
                     : std::max(sizes.part, std::min(threads * kWindowPerThread, kWindowShare.of(memory)));
  return sizes;
}

class HeapRedo::Driver {
 public:
  Driver(const Major& major, ThreadPool& pool, const RedoOptions& options, RedoListener& listener)
      : pool_(pool),
        options_(options),
        rules_{major, options.sizes.shares, options.database},
        context_{major, listener, ChangeBlocks(options.sizes.change_memory),
                 std::max<std::size_t>(
                     options.sizes.change_memory / 4 / ChangeBlock::kMemory / rules_.share_count, 1)},
        window_size_(options.sizes.window),
        place_{options.start},
        routing_(pool),
        redoing_(pool) {}

  decltype(ReadOptions::prepare) preparer() const {
    return [rules = rules_, part = options_.sizes.part,
            spares = spare_routes_](std::span<const RawRecord> records) {
      if (records.size() > RoutedRecords::kMaxRecords || !stays_whole(records, part))
        return std::shared_ptr<RoutedRecords>();
      auto routed = lend_routes(spares, nullptr, records);
      route(*routed, rules);
      return routed;
    };
  }

  void feed(const std::shared_ptr<const RecordChunk>& chunk) {
    const auto ready = std::static_pointer_cast<RoutedRecords>(std::exchange(chunk->prepared, {}));
    const bool is_routed = ready && ready->records.size() <= chunk->records.size() &&
                           &ready->records.back() == &chunk->records.back();
    feed(chunk, chunk->records.first(chunk->records.size() - (is_routed ? ready->records.size() : 0)));
    if (!is_routed || place_.stopped) return;
    while (!routing_.empty()) take_routed(routing_.take());
    ready->chunk = chunk;
    routing_starts_.push_back(ready->records.front().lsn);
    take_routed(ready);
    catch_up_with(ready->records.back().lsn);
  }

  void feed(const std::shared_ptr<const RecordChunk>& chunk, std::span<const RawRecord> rest) {
    while (!rest.empty() && !place_.stopped) {
      const auto candidates = rest.first(std::min(rest.size(), RoutedRecords::kMaxRecords));
      const auto end = stays_whole(candidates, options_.sizes.part)
                           ? candidates.end()
                           : std::ranges::upper_bound(candidates, rest.front().lsn + options_.sizes.part, {},
                                                      &RawRecord::lsn);
      const std::span<const RawRecord> part(candidates.begin(), end);
      rest = rest.subspan(part.size());
      submit(chunk, part);
      catch_up_with(part.back().lsn);
    }
  }

  void drain() {
    while (!is_drained()) step();
  }

  void read(RecordReader& reader) {
    while (!place_.stopped) {
      std::shared_ptr<const RecordChunk> chunk;
      try {
        chunk = reader.next();
      } catch (...) {
        drain();
        if (!place_.stopped) throw;
      }
      if (!chunk) break;
      feed(chunk);
    }
    if (deferred_) std::rethrow_exception(std::exchange(deferred_, nullptr));
    drain();
    if (!place_.stopped) place_.position = std::max(place_.position, reader.position());
  }

  bool follows(const TouchedFile& file, Lsn lsn) {
    try {
      while (!routing_.empty()) take_routed(routing_.take());
      while (barriers_ != 0 && !place_.stopped) step();
      if (place_.stopped) return true;
      const FileUse use = context_.listener.use_of(file, lsn);
      return use.redo != FileUse::Redo::kNone || use.shows_records;
    } catch (...) {
      // The reader would take the listener's errors for its own.
      deferred_ = std::current_exception();
      place_.stopped = true;
      return true;
    }
  }

  RedoPlace& place() { return place_; }

  // The shares may be at work, so the pages go before the next window.
  void forget(LocalFile file) {
    if (policy_.forget(file)) forgotten_.push_back(file);
  }

  KeepingPolicy& policy() { return policy_; }

  bool forget_unchanged_since(Lsn lsn) {
    drop_forgotten();
    bool had_any = false;
    OrderedJobs<bool> jobs(pool_);
    for (const auto& share : shares_) {
      if (!share) continue;
      const auto forget = [&pages = share->pages(), lsn] { return pages.forget_unchanged_since(lsn); };
      if (share->pages().memory() < options_.sizes.small) {
        had_any |= forget();
      } else {
        jobs.submit(forget, JobLength::kShort);
      }
    }
    while (!jobs.empty()) had_any |= jobs.take();
    return had_any;
  }

  const HeapPage* find(LocalFile file, Oid number, std::uint32_t block) {
    drop_forgotten();
    const std::unique_ptr<RedoShare>& share = shares_.at(PageShare::of(number, block, rules_.share_count));
    if (!share) return nullptr;
    share->pages().trim();
    return share->pages().find(file, block);
  }

 private:
  bool is_drained() const {
    return place_.stopped || (ahead_->empty() && routed_.empty() && routing_.empty());
  }

  // A chunk keeps all its WAL in memory, and not only the records that it has.
  void catch_up_with(Lsn fed) {
    while (!is_drained() && fed - oldest_untold() > window_size_ * 5 / 2) step();
  }

  Lsn oldest_untold() const {
    if (!ahead_->empty()) return ahead_->first();
    return routed_.empty() ? routing_starts_.front() : first_of(routed_.front());
  }

  static Lsn first_of(const WindowPiece& piece) { return piece.routed->records[piece.stretch.begin].lsn; }

  void submit(const std::shared_ptr<const RecordChunk>& chunk, std::span<const RawRecord> records) {
    auto job = [this, routed = lend_routes(spare_routes_, chunk, records)] {
      route(*routed, rules_);
      return routed;
    };
    routing_starts_.push_back(records.front().lsn);
    if (routing_.empty() && (records.size() <= kFewRecords || options_.sizes.window <= options_.sizes.part)) {
      take_routed(job());
    } else {
      routing_.submit(std::move(job), JobLength::kShort);
    }
  }

  void take_routed(const std::shared_ptr<RoutedRecords>& routed) {
    routing_starts_.pop_front();
    for (const RoutedRecords::UnbrokenRange& stretch : routed->stretches) {
      routed_.push_back({routed, stretch});
      barriers_ += stretch.ends_with_barrier ? 1 : 0;
    }
  }

  // Tells the listener of one window.
  void step() {
    try {
      if (ahead_->empty()) start_window();
      await_shares();
      RedoWindow& window = *ahead_;
      std::swap(ahead_, behind_);
      const bool is_whole = window.unfinished() == 0;
      if (is_whole && !window.ends_with_barrier() && !is_drained()) start_window();
      while (!window.tell()) {
        submit_shares(window);
        await_shares();
      }
      barriers_ -= window.ends_with_barrier() ? 1 : 0;
      window.clear();
      // A window whose changes do not fit their memory is redone and told in turns, which is slower.
      window_size_ = is_whole
                         ? std::min(window_size_ + window_size_ / 16 + 1, options_.sizes.window)
                         : std::max(window_size_ / 2, std::min(options_.sizes.part, options_.sizes.window));
    } catch (...) {
      place_.stopped = true;
      redoing_.cancel();
      throw;
    }
    if (place_.stopped) redoing_.cancel();
  }

  // No share is at work.
  void start_window() {
    RedoWindow& window = *ahead_;
    ShareMask shares = 0;
    std::size_t bytes = 0;
    while (!window.ends_with_barrier() && (!routed_.empty() || !routing_.empty())) {
      const Lsn next = routed_.empty() ? routing_starts_.front() : first_of(routed_.front());
      if (!window.empty() && next - window.first() + options_.sizes.part / 2 > window_size_) break;
      if (routed_.empty()) take_routed(routing_.take());
      if (window.empty()) policy_.start_window(next);
      const auto& [routed, stretch] = routed_.front();
      for (std::size_t index = stretch.files_begin; index < stretch.files_end; ++index) {
        RoutedRecords::File& file = routed->files[index];
        file.use = context_.listener.use_of(file.touched, file.first);
        if (file.use.redo == FileUse::Redo::kNone) continue;
        file.keeping = policy_.choose(file);
        shares |= file.shares;
        bytes += file.bytes;
      }
      window.add(std::move(routed_.front()));
      routed_.pop_front();
    }
    drop_forgotten();
    for_each_share(shares, [&](std::uint32_t index) {
      if (shares_.at(index)) return;
      shares_.at(index) = std::make_unique<RedoShare>(context_, PageShare{index, rules_.share_count},
                                                      options_.sizes.page_memory / rules_.share_count);
    });
    // A few changes are not lent, as they would keep a whole block alive.
    const bool is_large = bytes >= options_.sizes.small;
    window.seal(shares, /*lends=*/is_large);
    if (is_large) {
      submit_shares(window);
    } else {
      for_each_share(shares, [&](std::uint32_t index) { window.redo(*shares_.at(index), index); });
    }
  }

  void submit_shares(RedoWindow& window) {
    for_each_share(window.unfinished(), [&](std::uint32_t index) {
      const auto redo = [&window, &share = *shares_.at(index), index] {
        window.redo(share, index);
        return std::monostate();
      };
      redoing_.submit(redo, JobLength::kShort);
    });
  }

  void await_shares() {
    while (!redoing_.empty()) redoing_.take();
  }

  void drop_forgotten() {
    for (const LocalFile file : std::exchange(forgotten_, {})) {
      for (const auto& share : shares_) {
        if (share) share->pages().forget(file);
      }
    }
  }

  ThreadPool& pool_;
  const RedoOptions options_;
  const RoutingRules rules_;
  const RedoShare::Context context_;
  std::size_t window_size_;
  ObjectPool<RoutedRecords> spare_routes_;
  RedoPlace place_;
  std::exception_ptr deferred_;

  KeepingPolicy policy_{options_, context_.listener};
  std::vector<LocalFile> forgotten_;
  std::vector<std::unique_ptr<RedoShare>> shares_{
      rules_.share_count};  // each is made when it is first needed

  // Records pass through these in this order.
  std::deque<Lsn> routing_starts_;  // of the parts in `routing_`
  std::deque<WindowPiece> routed_;
  std::unique_ptr<RedoWindow> ahead_ = std::make_unique<RedoWindow>(context_, rules_.share_count, place_);
  std::unique_ptr<RedoWindow> behind_ = std::make_unique<RedoWindow>(context_, rules_.share_count, place_);
  std::size_t barriers_ = 0;  // among those that are routed

  // Last, as their jobs use the rest.
  OrderedJobs<std::shared_ptr<RoutedRecords>> routing_;
  OrderedJobs<std::monostate> redoing_;
};

HeapRedo::HeapRedo(const Major& major, ThreadPool& pool, const RedoOptions& options, RedoListener& listener)
    : driver_(std::make_unique<Driver>(major, pool, options, listener)) {}

HeapRedo::~HeapRedo() = default;

void HeapRedo::feed(const std::shared_ptr<const RecordChunk>& chunk) { driver_->feed(chunk); }
void HeapRedo::drain() { driver_->drain(); }
void HeapRedo::read(RecordReader& reader) { driver_->read(reader); }
bool HeapRedo::follows(const TouchedFile& file, Lsn lsn) { return driver_->follows(file, lsn); }
decltype(ReadOptions::prepare) HeapRedo::preparer() const { return driver_->preparer(); }
void HeapRedo::stop() { driver_->place().stopped = true; }
void HeapRedo::halt() { driver_->place().stopped = driver_->place().halted = true; }
bool HeapRedo::is_stopped() const { return driver_->place().stopped; }
Lsn HeapRedo::position() const { return driver_->place().position; }
void HeapRedo::forget(LocalFile file) { driver_->forget(file); }
void HeapRedo::keep_pages(LocalFile file) { driver_->policy().keep_pages(file); }
bool HeapRedo::has_left_out_pages() const { return driver_->policy().has_left_out_pages(); }
bool HeapRedo::forget_unchanged_since(Lsn lsn) { return driver_->forget_unchanged_since(lsn); }
std::uint32_t HeapRedo::block_count(LocalFile file) const { return driver_->policy().block_count(file); }

const HeapPage* HeapRedo::find(LocalFile file, Oid number, std::uint32_t block) {
  return driver_->find(file, number, block);
}

}  // namespace walsift
