#include "redo/change_log.h"

#include <algorithm>
#include <new>

namespace walsift {
namespace {

// A block holds copies end to end:  | CopyHeader | before | after | padding to align the next
struct CopyHeader {
  Lsn lsn;
  LocalFile file;
  Xid xid;
  std::uint32_t old_block, new_block;
  std::uint16_t old_offset, new_offset;
  std::uint16_t before_size, after_size;
  std::uint16_t index;
  PendingChange::Kind kind;
  bool is_plain;
};

constexpr std::size_t kLogBlockSize = 128 << 10;
constexpr std::size_t kMaxSpareBlocks = 32;
constexpr std::size_t kMaxSpareLogs = 256;
constexpr std::size_t kMaxSpareLoans = 64;

std::size_t copy_size(const PendingChange& change) {
  return align_up(sizeof(CopyHeader) + change.before.size() + change.after.size(), alignof(CopyHeader));
}

// A large log is not worth copying, and the flags of the catalog would outlive a rollback to a savepoint.
bool may_be_adopted(const ChangeLog& log) {
  return log.own.size <= kLogBlockSize && log.adopted.empty() && log.speculation == Lsn{} &&
         !log.changes_catalog;
}

void adopt_runs(std::vector<ChangeLog::ToastRun>& to, const std::vector<ChangeLog::ToastRun>& from, Xid xid) {
  for (const ChangeLog::ToastRun& run : from) to.push_back({run.first, run.count, xid});
}

}  // namespace

void add_to_runs(std::vector<ChangeLog::ToastRun>& runs, ToastKey key) {
  if (!runs.empty() && runs.back().subxid == Xid{} && runs.back().first.file == key.file &&
      raw(runs.back().first.value) + runs.back().count == raw(key.value)) {
    ++runs.back().count;
  } else {
    runs.push_back({key, 1});
  }
}

bool has_subxid(Packed<Xid> subxids, Xid xid) {
  std::size_t low = 0;
  for (std::size_t high = subxids.size(); low < high;) {
    const std::size_t middle = low + (high - low) / 2;
    if (precedes(subxids[middle], xid)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < subxids.size() && subxids[low] == xid;
}

void OpenTransactions::switch_to(Xid xid, Lsn lsn) {
  last_ = find(xid);
  if (last_ != nullptr) return;
  if (spare_logs_.empty()) spare_logs_.emplace_back();
  const auto log = spare_logs_.begin();
  index_.insert(raw(xid), log);
  logs_.splice(logs_.end(), spare_logs_, log);
  log->xid = xid;
  log->first = lsn;
  last_ = &*log;
}

ChangeLog* OpenTransactions::find(Xid xid) {
  if (last_ != nullptr && last_->xid == xid) return last_;
  const Logs::iterator* const found = index_.find(raw(xid));
  return found == nullptr ? nullptr : &**found;
}

void OpenTransactions::append(ChangeLog& log, std::span<const PendingChange> changes) {
  ChangeList& list = log.own;
  const ChangeBlock* const block = changes.front().block;
  if (block == nullptr || log.copies) {
    copy_loans(log);
    for (const PendingChange& change : changes) {
      list.size += sizeof(CopyHeader) + change.before.size() + change.after.size();
      copy(list, change, log.xid);
    }
    return spill_if_full();
  }
  const ChangeList::Loan loan{changes.data(), changes.data() + changes.size()};
  list.size += changes.size() * sizeof(CopyHeader) + ChangeBlock::tuple_bytes(changes);
  if (!list.loans.empty() && list.loans.back().end == loan.begin && list.loans.back().begin->block == block) {
    list.loans.back().end = loan.end;
    return;
  }
  if (!block->is_held_) held_.push_back(block->shared_from_this());
  block->is_held_ = true;
  list.loans.push_back(loan);
  if (block->loans_++ == 0) ++needed_blocks_;
}

void OpenTransactions::start_block(ChangeList& list, Lsn first) {
  const bool is_large = !list.blocks.empty() && list.blocks.back().spilled.size == 0;
  Buffer& bytes = list.blocks.emplace_back(ChangeList::Block{.first = first}).bytes;
  if (!spare_blocks_.empty()) {
    bytes = std::move(spare_blocks_.back());
    spare_blocks_.pop_back();
  }
  if (is_large) bytes.prepare(kLogBlockSize);
  memory_ += bytes.capacity();
}

void OpenTransactions::copy(ChangeList& list, const PendingChange& change, Xid xid) {
  const std::size_t size = copy_size(change);
  if (list.blocks.empty() || list.blocks.back().spilled.size != 0 ||
      list.blocks.back().bytes.size() + size > kLogBlockSize) {
    start_block(list, change.lsn);
  }
  Buffer& bytes = list.blocks.back().bytes;
  const std::size_t capacity = bytes.capacity();
  std::uint8_t* const to = bytes.extend(size);
  memory_ += bytes.capacity() - capacity;
  new (to) CopyHeader{change.lsn,
                      change.file,
                      xid,
                      change.old_tid.block,
                      change.new_tid.block,
                      change.old_tid.offset,
                      change.new_tid.offset,
                      static_cast<std::uint16_t>(change.before.size()),
                      static_cast<std::uint16_t>(change.after.size()),
                      change.index,
                      change.kind,
                      change.is_plain};
  std::uint8_t* const after =
      std::copy_n(change.before.data(), change.before.size(), to + sizeof(CopyHeader));
  std::copy_n(change.after.data(), change.after.size(), after);
}

void OpenTransactions::copy_loans(ChangeLog& log) {
  for (const ChangeList::Loan loan : log.own.loans) {
    for (const PendingChange& change : std::span(loan.begin, loan.end)) copy(log.own, change, log.xid);
  }
  end_loans(log.own);
}

void OpenTransactions::end_loans(ChangeList& list) {
  for (const ChangeList::Loan loan : list.loans) {
    if (--loan.begin->block->loans_ == 0) --needed_blocks_;
  }
  list.loans.clear();
  if (list.loans.capacity() > kMaxSpareLoans) list.loans.shrink_to_fit();
}

void OpenTransactions::return_blocks() {
  if (const std::size_t most = budget_ / 2 / ChangeBlock::kMemory; needed_blocks_ > most) {
    for (auto log = logs_.begin(); needed_blocks_ > most / 2; ++log) {
      log->copies = true;
      copy_loans(*log);
      spill_if_full();
    }
  }
  std::erase_if(held_, [](const auto& block) { return !(block->is_held_ = block->loans_ != 0); });
}

// A subtransaction that is named here may write more, so the next call for its parent looks at it again. It
// cannot have written before the last call, and so the adopted changes stay in WAL order.
void OpenTransactions::adopt(Xid top, Packed<Xid> subxids, Lsn lsn) {
  std::vector<Xid> candidates;
  if (ChangeLog* const known = find(top)) candidates.swap(known->last_assigned);
  candidates.insert(candidates.end(), subxids.begin(), subxids.end());
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  std::vector<ChangeLog*> children;
  for (const Xid xid : candidates) {
    ChangeLog* const log = xid != top ? find(xid) : nullptr;
    if (log != nullptr && may_be_adopted(*log)) children.push_back(log);
  }
  if (children.empty() && find(top) == nullptr) return;

  ChangeLog& parent = open(top, lsn);
  parent.last_assigned.assign(subxids.begin(), subxids.end());
  for (ChangeCursor cursor(*this, children); const PendingChange* const change = cursor.next();) {
    parent.adopted.size += copy_size(*change);
    copy(parent.adopted, *change, cursor.xid());
  }
  for (const ChangeLog* const child : children) {
    if (child->first < parent.first) {
      parent.first = child->first;
      logs_.splice(*index_.find(raw(child->xid)), logs_, *index_.find(raw(top)));
    }
    adopt_runs(parent.toast_added, child->toast_added, child->xid);
    adopt_runs(parent.toast_removed, child->toast_removed, child->xid);
    close(child->xid);
  }
  spill_if_full();
}

void OpenTransactions::release(Buffer& bytes) {
  memory_ -= bytes.capacity();
  Buffer taken = std::move(bytes);
  taken.clear();
  if (taken.capacity() != 0 && spare_blocks_.size() < kMaxSpareBlocks)
    spare_blocks_.push_back(std::move(taken));
}

// Everything goes, so that this walk over all logs happens only once for each budget's worth of changes.
void OpenTransactions::spill_if_full() {
  if (memory_ <= budget_) return;
  for (ChangeLog& log : logs_) {
    for (ChangeList* const list : {&log.own, &log.adopted}) {
      auto& blocks = list->blocks;
      for (auto block = blocks.rbegin(); block != blocks.rend() && block->spilled.size == 0; ++block) {
        block->spilled = spill_file_.write(block->bytes.bytes());
        release(block->bytes);
      }
    }
  }
  spare_blocks_.clear();
}

void OpenTransactions::clear(ChangeList& list) {
  if (list.empty()) return;
  end_loans(list);
  for (ChangeList::Block& block : list.blocks) {
    spill_file_.release(block.spilled);
    release(block.bytes);
  }
  list.blocks.clear();
  if (list.blocks.capacity() > 1) list.blocks.shrink_to_fit();
  list.size = 0;
}

void OpenTransactions::close(Xid xid) {
  const Logs::iterator* const found = index_.find(raw(xid));
  if (found == nullptr) return;
  const Logs::iterator log = *found;
  index_.erase(raw(xid));
  if (last_ == &*log) last_ = nullptr;
  clear(log->own);
  clear(log->adopted);
  if (spare_logs_.size() == kMaxSpareLogs) {
    logs_.erase(log);
    return;
  }
  static_cast<ChangeLogMarks&>(*log) = {};
  const auto drop = []<class List>(List& list) {
    if (list.capacity() != 0) list = List();
  };
  drop(log->last_assigned);
  drop(log->toast_added);
  drop(log->toast_removed);
  spare_logs_.splice(spare_logs_.begin(), logs_, log);
}

std::vector<Xid> OpenTransactions::xids() const {
  std::vector<Xid> result;
  result.reserve(logs_.size());
  for (const ChangeLog& log : logs_) result.push_back(log.xid);
  return result;
}

Lsn ChangeCursor::Stream::lsn() const {
  if (loan.begin != loan.end) return loan.begin->lsn;
  if (!rest.empty()) return {load<std::uint64_t>(rest.data())};
  if (list == nullptr) return kMaxLsn;
  if (next_block < list->blocks.size()) return list->blocks[next_block].first;
  return next_loan < list->loans.size() ? list->loans[next_loan].begin->lsn : kMaxLsn;
}

ChangeCursor::ChangeCursor(const OpenTransactions& owner, std::span<ChangeLog* const> logs,
                           Packed<Xid> subxids)
    : spill_file_(owner.spill_file_), subxids_(subxids) {
  for (const ChangeLog* log : logs) {
    if (!log->adopted.empty()) waiting_.push_back({.list = &log->adopted, .is_adopted = true});
    if (current_.list == nullptr) {
      current_.list = &log->own;
      current_.xid = log->xid;
    } else if (!log->own.empty()) {
      waiting_.push_back({.list = &log->own, .xid = log->xid});
    }
  }
  std::ranges::make_heap(waiting_, std::greater(), &Stream::lsn);
}

// Makes the stream with the earliest change the current one, and loads its block or loan.
bool ChangeCursor::switch_stream() {
  if (!waiting_.empty() && waiting_.front().lsn() < current_.lsn()) {
    std::ranges::pop_heap(waiting_, std::greater(), &Stream::lsn);
    std::swap(current_, waiting_.back());
    if (waiting_.back().lsn() == kMaxLsn) {
      waiting_.pop_back();
    } else {
      std::ranges::push_heap(waiting_, std::greater(), &Stream::lsn);
    }
  }
  if (current_.loan.begin != current_.loan.end || !current_.rest.empty()) return true;
  const ChangeList* const list = current_.list;
  if (list != nullptr && current_.next_block < list->blocks.size()) {
    const ChangeList::Block& block = list->blocks[current_.next_block++];
    if (block.spilled.size != 0) spill_file_.read(block.spilled, current_.loaded);
    current_.rest = block.spilled.size != 0 ? current_.loaded.bytes() : block.bytes.bytes();
    return true;
  }
  if (list == nullptr || current_.next_loan == list->loans.size()) return false;
  current_.loan = list->loans[current_.next_loan++];
  return true;
}

const PendingChange* ChangeCursor::find_next() {
  while (switch_stream()) {
    if (current_.loan.begin != current_.loan.end) return current_.loan.begin++;
    const CopyHeader& header = *reinterpret_cast<const CopyHeader*>(current_.rest.data());
    const Bytes tuples = current_.rest.subspan(sizeof(CopyHeader));
    current_.rest =
        tuples.subspan(align_up(std::size_t{header.before_size} + header.after_size, alignof(CopyHeader)));
    if (current_.is_adopted && header.xid != current_.xid && !has_subxid(subxids_, header.xid)) continue;
    current_.xid = header.xid;
    change_ = {.lsn = header.lsn,
               .file = header.file,
               .old_tid = {header.old_block, header.old_offset},
               .new_tid = {header.new_block, header.new_offset},
               .kind = header.kind,
               .index = header.index,
               .is_plain = header.is_plain,
               .before = tuples.first(header.before_size),
               .after = tuples.subspan(header.before_size, header.after_size)};
    return &change_;
  }
  return nullptr;
}

}  // namespace walsift
