#include "rows/emitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

constexpr std::size_t kBatchBytes = 1 << 20;
constexpr std::size_t kBatchChanges = 4096;
constexpr std::size_t kOwnedTablesSearched = 16;
constexpr std::size_t kSlotsPrefetched = 12;

std::uint64_t digest_with(std::uint64_t digest, Op op, const Table* table, Lsn lsn, std::uint16_t index) {
  const std::uint64_t oid = table != nullptr ? raw(table->oid) : 0;
  const std::uint64_t what = oid << 32 | std::uint64_t{index} << 8 | static_cast<std::uint8_t>(op);
  return std::rotl(digest * 0xC2B2AE3D27D4EB4F, 31) ^ (lsn.value * 0x9E3779B97F4A7C15 + what);
}

Op op_of(PendingChange::Kind kind) {
  if (kind == PendingChange::Kind::kInsert) return Op::kInsert;
  return kind == PendingChange::Kind::kUpdate ? Op::kUpdate : Op::kDelete;
}

// The memory of a spare batch was last read on another core.
void prefetch_slot(const std::vector<Change>& changes) {
  if (changes.size() + kSlotsPrefetched >= changes.capacity()) return;
  const Change* const slot = changes.data() + changes.size() + kSlotsPrefetched;
  prefetch_line(slot);
  prefetch_line(&slot->before);
}

[[noreturn]] void throw_other_changes(const Commit& commit) {
  throw Error(
      fmt::format("at {}", commit.lsn.text()),
      "this transaction was read a second time, and no longer has the changes that were given out",
      "Run `walsift verify` on the archive, and see that its files do not change while they are read.");
}

}  // namespace

Emitter::Emitter(const DecodeOptions& options, RowValues& values, NeedSlot& needs, Coverage& coverage,
                 ChangeSink& sink, DecodeSummary& summary)
    : options_(options), values_(values), needs_(needs), coverage_(coverage), sink_(sink), summary_(summary) {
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
    added_ = added_digest_ = 0;
    counts_ = {};
  }
  to_pass_ = added_;
  passed_digest_ = 0;
  commit_ = commit;
}

void Emitter::end() {
  if (halted()) return;
  if (to_pass_ != 0) throw_other_changes(commit_);
  open_ = false;
  summary_.transactions += added_ != 0 && commit_.xid != Xid{} ? 1 : 0;
  summary_.rows += counts_.rows;
  summary_.rows_with_unknowns += counts_.rows_with_unknowns;
  summary_.gaps += counts_.gaps;
}

bool Emitter::retract() {
  if (sink_failed_ || (open_ && added_ > batch_->changes.size())) return false;
  if (std::exchange(open_, false)) batch_->changes.resize(batch_->changes.size() - added_);
  return true;
}

inline bool Emitter::passes_over(Op op, const Table* table, Lsn lsn, std::uint16_t index) {
  if (halted()) return true;
  if (to_pass_ == 0) return false;
  passed_digest_ = digest_with(passed_digest_, op, table, lsn, index);
  if (--to_pass_ == 0 && passed_digest_ != added_digest_) throw_other_changes(commit_);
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

// Changes are made in their place in the batch: copying one costs as much as all else here.
inline void Emitter::finish_change(const std::shared_ptr<const Table>& table) {
  if (table.get() != last_owned_) own(table);
  const Change& change = batch_->changes.back();
  added_digest_ = digest_with(added_digest_, change.op, change.table, change.lsn, change.index);
  ++added_;
  send_if_full();
}

inline void Emitter::send_if_full() {
  if (borrowed_bytes_ + batch_->bytes.size() + batch_->large_bytes >= kBatchBytes ||
      batch_->changes.size() >= kBatchChanges)
    send();
}

void Emitter::row(Op op, const std::shared_ptr<const Table>& table, LocalFile toast_file,
                  const PendingChange& pending) {
  if (commit_.lsn < latest_load_ && is_loaded_past(*table, commit_.lsn)) return;
  if (passes_over(op, table.get(), pending.lsn, pending.index)) return;
  const bool has_unknown = pending.lacks_tuple();
  if (has_unknown && needs_.raise(need::RowPage{})) [[unlikely]] {
    return;
  }
  const auto first_toast = static_cast<std::uint32_t>(batch_->toast_values.size());
  Bytes before = pending.before, after = pending.after;
  if (pending.block != nullptr && pending.block->lend(batch_number_, batch_->owned)) {
    borrowed_bytes_ += before.size() + after.size();
  } else {
    before = batch_->bytes.copy(before);
    after = batch_->bytes.copy(after);
  }
  prefetch_slot(batch_->changes);
  batch_->changes.emplace_back(op, has_unknown, pending.index, commit_, pending.lsn, table.get(),
                               pending.old_tid, pending.new_tid, before, after, first_toast, 0U, nullptr);
  const auto points_out = [](Bytes tuple) { return !tuple.empty() && Tuple(tuple).has_toast_pointers(); };
  if (!pending.is_plain && (points_out(before) || points_out(after))) {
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
  std::vector<Change>& changes = batch_->changes;
  const LocalFile file = pending.front().file;
  const Commit commit = commit_;
  const Table* const definition = table.get();
  const auto first_toast = static_cast<std::uint32_t>(batch_->toast_values.size());
  const std::size_t most = std::min(pending.size(), kBatchChanges - changes.size());
  const std::size_t other_bytes = batch_->bytes.size() + batch_->large_bytes;
  std::size_t borrowed = borrowed_bytes_, count = 0;
  std::uint64_t digest = added_digest_;
  for (; count < most && borrowed + other_bytes < kBatchBytes; ++count) {
    const PendingChange& row = pending[count];
    prefetch_line(&row + kSlotsPrefetched);
    if (row.file != file || !row.is_plain || !row.changes_a_row() || row.lacks_tuple()) break;
    const Op op = op_of(row.kind);
    borrowed += row.before.size() + row.after.size();
    digest = digest_with(digest, op, definition, row.lsn, row.index);
    prefetch_slot(changes);
    changes.emplace_back(op, false, row.index, commit, row.lsn, definition, row.old_tid, row.new_tid,
                         row.before, row.after, first_toast, 0U, nullptr);
  }
  if (count == 0) return 0;
  borrowed_bytes_ = borrowed;
  added_digest_ = digest;
  added_ += count;
  counts_.rows += count;
  if (definition != last_owned_) own(table);
  send_if_full();
  return count;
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
  if (added_ != 0) return;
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
