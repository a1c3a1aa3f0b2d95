#include "rows/emitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

constexpr std::size_t kBatchBytes = 1 << 20;
constexpr std::size_t kBatchChanges = 4096;
constexpr std::size_t kOwnedTablesSearched = 16;
constexpr std::size_t kSlotsPrefetched = 12;
constexpr std::size_t kMinSequels = 3;

// The memory of a spare batch was last read on another core.
void prefetch_slot(const std::vector<Change>& changes) {
  if (changes.size() + kSlotsPrefetched < changes.capacity())
    prefetch_to_write(changes.data() + changes.size() + kSlotsPrefetched, sizeof(Change));
}

[[noreturn]] void throw_other_changes(const Commit& commit) {
  throw Error(
      fmt::format("at {}", commit.lsn.text()),
      "this transaction was read a second time, and no longer has the changes that were given out",
      "Run `walsift verify` on the archive, and see that its files do not change while they are read.");
}

}  // namespace

inline void Emitter::Trace::add(Op op, const Table* table, std::uint64_t hash_sum, std::uint64_t changes) {
  const std::uint64_t oid = table != nullptr ? raw(table->oid) : 0;
  count += changes;
  digest += hash_sum * (oid << 9 | std::uint64_t{static_cast<std::uint8_t>(op)} << 1 | 1);
}

Emitter::Emitter(const DecodeOptions& options, RowValues& values, NeedSlot& needs, Coverage& coverage,
                 ChangeSink& sink, DecodeSummary& summary)
    : options_(options),
      values_(values),
      needs_(needs),
      coverage_(coverage),
      sink_(sink),
      summary_(summary),
      takes_sequels_(sink.takes_sequels()) {
  for (const auto& [table, lsn] : options.loaded_at) latest_load_ = std::max(latest_load_, lsn);
  start_batch();
}

// Batches come back when their last user lets go, on whichever thread, which spares fresh memory its page
// faults.
void Emitter::start_batch() {
  std::unique_ptr<ChangeBatch> batch = spare_batches_.take();
  if (!batch) {
    batch = std::make_unique<ChangeBatch>();
    batch->bytes = Arena(kBatchBytes + 4 * kBlockSize);
  }
  batch_ = spare_batches_.lend(std::move(batch), [](ChangeBatch& used) {
    if (used.bytes.size() > 2 * kBatchBytes) return false;
    used.changes.clear();
    used.sequels.clear();
    used.sequel_count = 0;
    used.toast_values.clear();
    used.bytes.clear();
    used.large_bytes = 0;
    used.owned.clear();
    return true;
  });
  ++batch_number_;
  borrowed_bytes_ = 0;
  last_owned_ = nullptr;
  owned_tables_.clear();
}

void Emitter::send() {
  if (batch_->changes.empty()) return;
  std::shared_ptr<const ChangeBatch> full = std::move(batch_);
  start_batch();
  sink_failed_ = true;
  sink_.consume(std::move(full));
  save_requested_ = sink_.save_due();
  sink_failed_ = false;
}

void Emitter::begin(const Commit& commit) {
  if (!std::exchange(open_, true)) {
    added_ = {};
    counts_ = {};
  }
  to_pass_ = added_.count;
  passed_ = {};
  commit_ = commit;
}

void Emitter::end() {
  if (halted()) return;
  if (to_pass_ != 0) throw_other_changes(commit_);
  open_ = false;
  summary_.transactions += added_.count != 0 && commit_.xid != Xid{} ? 1 : 0;
  summary_.rows += counts_.rows;
  summary_.rows_with_unknowns += counts_.rows_with_unknowns;
  summary_.gaps += counts_.gaps;
}

bool Emitter::retract() {
  ChangeBatch& batch = *batch_;
  if (sink_failed_ || (open_ && added_.count > batch.size())) return false;
  if (!std::exchange(open_, false)) return true;
  const std::size_t kept = batch.size() - added_.count;
  for (; !batch.sequels.empty() && batch.sequels.back().head >= kept; batch.sequels.pop_back())
    batch.sequel_count -= batch.sequels.back().count;
  batch.changes.resize(kept - batch.sequel_count);
  return true;
}

inline bool Emitter::passes_over(Op op, const Table* table, Lsn lsn, std::uint16_t index) {
  if (halted()) return true;
  if (to_pass_ == 0) return false;
  passed_.add(op, table, place_hash(lsn, index));
  if (--to_pass_ == 0 && passed_ != added_) throw_other_changes(commit_);
  return true;
}

void Emitter::own(const std::shared_ptr<const Table>& table) {
  last_owned_ = table.get();
  if (std::ranges::find(owned_tables_, last_owned_) != owned_tables_.end()) return;
  if (owned_tables_.size() < kOwnedTablesSearched) owned_tables_.push_back(last_owned_);
  batch_->owned.push_back(table);
}

// An export has told beforehand which values it is there for. Any other sink is asked when one is lacking.
void Emitter::attach_values(Change& change, const std::shared_ptr<const Table>& table, LocalFile toast_file) {
  const auto attach = [&](bool seeks) {
    batch_->toast_values.resize(change.first_toast);
    const bool is_whole = values_.attach(*batch_, table, toast_file,
                                         {change.lsn, change.before, change.after}, seeks) == nullptr;
    change.toast_count = static_cast<std::uint32_t>(batch_->toast_values.size()) - change.first_toast;
    return is_whole;
  };
  bool is_whole = attach(/*seeks=*/options_.values.has_value());
  if (!is_whole && !options_.values) {
    if (table.get() != last_owned_) own(table);
    if (sink_.misses_unknowns(*batch_, change)) is_whole = attach(/*seeks=*/true);
  }
  change.has_unknown |= !is_whole;
}

inline void Emitter::finish_change(const std::shared_ptr<const Table>& table) {
  if (table.get() != last_owned_) own(table);
  const Change& change = batch_->changes.back();
  added_.add(change.op, change.table, place_hash(change.lsn, change.index));
  if (is_full()) send();
}

inline bool Emitter::is_full(std::size_t more_changes, std::size_t more_bytes) const {
  return borrowed_bytes_ + batch_->bytes.size() + batch_->large_bytes + more_bytes >= kBatchBytes ||
         batch_->size() + more_changes >= kBatchChanges;
}

// It is made in its place in the batch: copying a change costs as much as all else here.
inline Change& Emitter::add_row(Op op, const Table* table, const PendingChange& pending) {
  prefetch_slot(batch_->changes);
  return batch_->changes.emplace_back(op, false, pending.index, commit_, pending.lsn, table, pending.old_tid,
                                      pending.new_tid, pending.before, pending.after,
                                      static_cast<std::uint32_t>(batch_->toast_values.size()), 0U, nullptr);
}

void Emitter::row(Op op, const std::shared_ptr<const Table>& table, LocalFile toast_file,
                  const PendingChange& pending) {
  if (commit_.lsn < latest_load_ && is_loaded_past(*table, commit_.lsn)) return;
  if (passes_over(op, table.get(), pending.lsn, pending.index)) return;
  const bool has_unknown = pending.lacks_tuple();
  if (has_unknown && needs_.raise(need::RowPage{})) [[unlikely]] {
    return;
  }
  const auto points_out = [](Bytes tuple) { return !tuple.empty() && Tuple(tuple).has_toast_pointers(); };
  const bool has_large_values =
      !pending.is_plain && (points_out(pending.before) || points_out(pending.after));
  Change& added = add_row(op, table.get(), pending);
  added.has_unknown = has_unknown;
  if (pending.block != nullptr && pending.block->lend(batch_number_, batch_->owned)) {
    borrowed_bytes_ += added.before.size() + added.after.size();
  } else {
    added.before = batch_->bytes.copy(added.before);
    added.after = batch_->bytes.copy(added.after);
  }
  if (has_large_values) {
    // Until it is whole it must not be in the batch, where a need or an error would leave it.
    Change change = batch_->changes.back();
    batch_->changes.pop_back();
    attach_values(change, table, toast_file);
    if (halted()) return;
    batch_->changes.push_back(change);
  }
  ++counts_.rows;
  counts_.rows_with_unknowns += batch_->changes.back().has_unknown ? 1 : 0;
  finish_change(table);
}

std::size_t Emitter::plain_rows(const std::shared_ptr<const Table>& table,
                                std::span<const PendingChange> pending) {
  const ChangeBlock* const block = pending.front().block;
  if (block == nullptr || !pending.front().is_plain || to_pass_ != 0 || commit_.lsn < latest_load_ ||
      halted() || !block->lend(batch_number_, batch_->owned))
    return 0;
  const LocalFile file = pending.front().file;
  std::size_t count = 0;
  while (count < pending.size() && !is_full()) {
    const PendingChange& row = pending[count];
    if (row.file != file || !row.is_plain || !row.changes_a_row() || row.lacks_tuple()) break;
    prefetch_line(&row + kSlotsPrefetched);
    const Op op = op_of(row.kind);
    add_row(op, table.get(), row);
    borrowed_bytes_ += row.before.size() + row.after.size();
    added_.add(op, table.get(), place_hash(row.lsn, row.index));
    count += 1 + (row.sequels >= kMinSequels ? add_sequels(pending.subspan(count)) : 0);
  }
  if (count == 0) return 0;
  counts_.rows += count;
  if (table.get() != last_owned_) own(table);
  if (is_full()) send();
  return count;
}

// Those of the first change, which has just been added. A batch ends at the same row with them as without.
std::size_t Emitter::add_sequels(std::span<const PendingChange> pending) {
  if (!takes_sequels_ || pending.front().sequels >= pending.size() || is_full()) return 0;
  std::span<const PendingChange> rows = pending.subspan(1, pending.front().sequels);
  const auto fills_batch = [&](std::size_t count) {
    return is_full(count, ChangeBlock::tuple_bytes(rows.first(count)));
  };
  if (fills_batch(rows.size()))
    rows = rows.first(*std::ranges::partition_point(std::views::iota(std::size_t{1}, rows.size() + 1),
                                                    std::not_fn(fills_batch)));
  batch_->sequels.push_back({batch_->size() - 1, rows.data(), rows.size()});
  batch_->sequel_count += rows.size();
  borrowed_bytes_ += ChangeBlock::tuple_bytes(rows);
  const Change& head = batch_->changes.back();
  added_.add(head.op, head.table, pending.front().block->hash_sum(rows), rows.size());
  return rows.size();
}

bool Emitter::is_loaded_past(const Table& table, Lsn commit) const {
  const auto found = options_.loaded_at.find(table.root().oid);
  return found != options_.loaded_at.end() && commit < found->second;
}

void Emitter::moved_row(const std::shared_ptr<const Table>& table, LocalFile toast_file, Bytes tuple) {
  if (!halted() && !is_loaded_past(*table, commit_.lsn)) values_.keep(table, toast_file, tuple);
}

// The table has got values that were written while they were another's.
void Emitter::swapped_files(const Schema& schema, Oid table) {
  values_.take_over(schema, table);
  coverage_.forget_values_before(table, commit_.lsn);
}

void Emitter::truncate(const std::shared_ptr<const Table>& table, Lsn lsn) {
  if (passes_over(Op::kTruncate, table.get(), lsn)) return;
  batch_->changes.push_back({.op = Op::kTruncate, .commit = commit_, .lsn = lsn, .table = table.get()});
  finish_change(table);
}

void Emitter::tell_if_empty() {
  if (added_.count != 0) return;
  batch_->changes.push_back({.op = Op::kDdl, .commit = commit_, .lsn = commit_.lsn});
  finish_change(nullptr);
}

void Emitter::add_notice(Op op, Notice notice, const std::shared_ptr<const Table>& table, Lsn lsn) {
  const auto kept = std::make_shared<const Notice>(std::move(notice));
  batch_->owned.push_back(kept);
  if (kept->message) batch_->large_bytes += kept->message->prefix.size() + kept->message->content.size();
  batch_->changes.push_back(
      {.op = op, .commit = commit_, .lsn = lsn, .table = table.get(), .notice = kept.get()});
  finish_change(table);
}

void Emitter::ddl(Notice notice, Lsn lsn) {
  const std::shared_ptr<const Table> table = notice.after ? notice.after : notice.before;
  if (passes_over(Op::kDdl, table.get(), lsn)) return;
  add_notice(Op::kDdl, std::move(notice), table, lsn);
}

void Emitter::gap(const std::shared_ptr<const Table>& table, Lsn lsn, const std::string& reason,
                  const std::string& remedy) {
  if (passes_over(Op::kGap, table.get(), lsn)) return;
  ++counts_.gaps;
  add_notice(Op::kGap, {.reason = reason, .remedy = remedy}, table, lsn);
}

}  // namespace walsift
