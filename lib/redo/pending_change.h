// A change between its redo and its transaction's end, and the memory that it lies in. Redo copies a tuple
// once, into a block. The transaction's log and then the sink's batch borrow it from there.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "base/prefetch.h"
#include "redo/database_location.h"

namespace walsift {

class ChangeBlock;

// Of where a change lies in the WAL. Sums of these tell one set of changes from another.
inline std::uint64_t place_hash(Lsn lsn, std::uint16_t index) {
  const std::uint64_t product = (lsn.value ^ std::uint64_t{index} << 48) * 0x9E3779B97F4A7C15;
  return product ^ product >> 32;
}

// Whose file it is gets decided only at the transaction's end.
struct PendingChange {
  enum class Kind : std::uint8_t {
    kInsert,
    kUpdate,
    kDelete,
    kEmptyFile,   // the file was cut to no blocks
    kCopiedPage,  // a whole page was written into a new file
    kCopiedRow,   // a live tuple of that page
    // A logical message has no file. Its record's main data comes in `after`, a piece at a time.
    kMessagePart,
    kMessageEnd,
  };

  Lsn lsn;
  LocalFile file;
  Tid old_tid, new_tid;
  Kind kind{};
  std::uint16_t index = 0;
  bool is_plain = false;  // its tuples are known to be well formed, with no TOAST pointer
  // It and so many that follow it in its block are whole, plain, and of one kind, file and transaction.
  std::uint16_t sequels = 0;
  Bytes before, after;                 // as in TupleChange
  const ChangeBlock* block = nullptr;  // if set, it holds the tuples and may lend them

  bool changes_a_row() const { return kind <= Kind::kDelete; }
  bool lacks_tuple() const {
    return (before.empty() && (kind == Kind::kUpdate || kind == Kind::kDelete)) ||
           (after.empty() && (kind == Kind::kUpdate || kind == Kind::kInsert));
  }
};

// Changes and their tuples, which never move. One thread fills it; after that only the ordered one calls it.
// Workers read the changes that it has lent, so those must stay as they are.
class ChangeBlock : public std::enable_shared_from_this<ChangeBlock> {
 public:
  static constexpr std::size_t kMaxChanges = 512;
  static constexpr std::size_t kTupleBytes = 84 << 10;  // more than any one change has
  static constexpr std::size_t kMemory =
      kMaxChanges * (sizeof(PendingChange) + sizeof(std::uint64_t)) + kTupleBytes;

  // How many more blocks fit the budget.
  using Allowance = std::atomic<std::ptrdiff_t>;

  explicit ChangeBlock(std::shared_ptr<Allowance> allowance) : allowance_(std::move(allowance)) {
    changes_.reserve(kMaxChanges);
    tuples_.prepare(kTupleBytes);
  }

  bool has_room(std::size_t tuple_bytes) const {
    return changes_.size() < kMaxChanges && tuples_.size() + tuple_bytes <= kTupleBytes;
  }
  // Its tuples are copied in too. Those of neighbouring changes lie end to end.
  PendingChange& add(PendingChange change, bool copies_after) {
    const Bytes before = change.before, after = copies_after ? change.after : Bytes();
    prefetch_room(before.size() + after.size());
    std::uint8_t* const to = tuples_.data() + tuples_.size();
    tuples_.advance(before.size() + after.size());
    change.before = {to, before.size()};
    if (copies_after) change.after = {to + before.size(), after.size()};
    hash_sums_[changes_.size() + 1] = hash_sums_[changes_.size()] + place_hash(change.lsn, change.index);
    PendingChange& added = changes_.emplace_back(change);
    if (!before.empty()) std::memcpy(to, before.data(), before.size());
    if (!after.empty()) std::memcpy(to + before.size(), after.data(), after.size());
    return added;
  }
  // The last `count` changes are of one kind, file and transaction. Each count from 2 on must be told.
  void extend_run(std::size_t count) {
    const auto is_whole = [](const PendingChange& change) {
      return change.is_plain && !change.lacks_tuple();
    };
    PendingChange& head = changes_[changes_.size() - count];
    if (head.sequels + 2U == count && is_whole(head) && is_whole(changes_.back())) ++head.sequels;
  }
  // Of neighbours that name their block.
  static std::size_t tuple_bytes(std::span<const PendingChange> changes) {
    const Bytes last = changes.back().after;
    return static_cast<std::size_t>(last.data() + last.size() - changes.front().before.data());
  }
  // The sum of the place hashes of neighbours in this block.
  std::uint64_t hash_sum(std::span<const PendingChange> changes) const {
    const auto first = static_cast<std::size_t>(changes.data() - changes_.data());
    return hash_sums_[first + changes.size()] - hash_sums_[first];
  }
  std::span<PendingChange> changes() { return changes_; }
  void clear() {
    changes_.clear();
    tuples_.clear();
    last_borrower_ = 0;
  }

  // Makes `owners` keep the tuples alive, unless blocks are scarce; then the caller must copy them.
  // `borrower` is a number above 0 that stands for `owners`.
  bool lend(std::uint64_t borrower, std::vector<std::shared_ptr<const void>>& owners) const {
    if (borrower == last_borrower_) return true;
    if (allowance_->load(std::memory_order_relaxed) <= 0) return false;
    owners.push_back(shared_from_this());
    last_borrower_ = borrower;
    return true;
  }

 private:
  friend class OpenTransactions;

  // The memory of a spare block was last read on another core.
  void prefetch_room(std::size_t tuple_bytes) const {
    constexpr std::size_t kChangesAhead = 10, kBytesAhead = 1024;
    if (changes_.size() + kChangesAhead < kMaxChanges)
      prefetch_to_write(changes_.data() + changes_.size() + kChangesAhead, sizeof(PendingChange));
    if (tuples_.size() + kBytesAhead + tuple_bytes <= kTupleBytes)
      prefetch_to_write(tuples_.data() + tuples_.size() + kBytesAhead, tuple_bytes);
  }

  std::shared_ptr<Allowance> allowance_;
  std::vector<PendingChange> changes_;
  std::array<std::uint64_t, kMaxChanges + 1> hash_sums_{};  // of all changes before each
  Buffer tuples_;
  mutable std::uint64_t last_borrower_ = 0;
  // The logs of open transactions count their loans here, as a shared pointer for each would cost too much.
  mutable std::size_t loans_ = 0;
  mutable bool is_held_ = false;
};

}  // namespace walsift
