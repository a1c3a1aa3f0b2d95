#include "redo/change_log.h"

#include <algorithm>
#include <new>

namespace walsift {
namespace {

// A block holds changes end to end:  | Header | before | after | padding to align the next
struct Header {
  Lsn lsn;
  LocalFile file;
  std::uint32_t old_block, new_block;
  std::uint16_t old_offset, new_offset;
  std::uint16_t before_size, after_size;
  std::uint16_t index;
  PendingChange::Kind kind;
};

constexpr std::size_t kLogBlockSize = 128 << 10;
constexpr std::size_t kMaxSpare = 32;

}  // namespace

void add_to_runs(std::vector<ChangeLog::ToastRun>& runs, ToastKey key) {
  if (!runs.empty() && runs.back().first.file == key.file &&
      raw(runs.back().first.value) + runs.back().count == raw(key.value)) {
    ++runs.back().count;
  } else {
    runs.push_back({key, 1});
  }
}

void OpenTransactions::switch_to(Xid xid, Lsn lsn) {
  last_xid_ = xid;
  last_ = find(xid);
  if (last_ != nullptr) return;
  if (spare_logs_.empty()) {
    last_ = &logs_[xid];
  } else {
    spare_logs_.back().key() = xid;
    last_ = &logs_.insert(std::move(spare_logs_.back())).position->second;
    spare_logs_.pop_back();
  }
  last_->first = lsn;
}

ChangeLog* OpenTransactions::find(Xid xid) {
  const auto found = logs_.find(xid);
  return found == logs_.end() ? nullptr : &found->second;
}

void OpenTransactions::start_block(ChangeLog& log, Lsn first) {
  const bool is_large = !log.blocks.empty() && log.blocks.back().spilled.size == 0;
  Buffer& bytes = log.blocks.emplace_back(ChangeLog::Block{.first = first}).bytes;
  if (!spare_blocks_.empty()) {
    bytes = std::move(spare_blocks_.back());
    spare_blocks_.pop_back();
  }
  if (is_large) bytes.prepare(kLogBlockSize);
  memory_ += bytes.capacity();
}

void OpenTransactions::append(ChangeLog& log, const PendingChange& change) {
  const std::size_t size =
      align_up(sizeof(Header) + change.before.size() + change.after.size(), alignof(Header));
  if (log.blocks.empty() || log.blocks.back().spilled.size != 0 ||
      log.blocks.back().bytes.size() + size > kLogBlockSize) {
    start_block(log, change.lsn);
  }
  Buffer& bytes = log.blocks.back().bytes;
  const std::size_t capacity = bytes.capacity();
  std::uint8_t* const to = bytes.extend(size);
  memory_ += bytes.capacity() - capacity;
  new (to) Header{change.lsn,
                  change.file,
                  change.old_tid.block,
                  change.new_tid.block,
                  change.old_tid.offset,
                  change.new_tid.offset,
                  static_cast<std::uint16_t>(change.before.size()),
                  static_cast<std::uint16_t>(change.after.size()),
                  change.index,
                  change.kind};
  std::uint8_t* const after = std::copy_n(change.before.data(), change.before.size(), to + sizeof(Header));
  std::copy_n(change.after.data(), change.after.size(), after);
  if (memory_ > budget_) [[unlikely]] {
    spill();
  }
}

void OpenTransactions::release(Buffer& bytes) {
  memory_ -= bytes.capacity();
  Buffer taken = std::move(bytes);
  taken.clear();
  if (taken.capacity() != 0 && spare_blocks_.size() < kMaxSpare) spare_blocks_.push_back(std::move(taken));
}

// Everything goes, so that this walk over all logs happens only once for each budget's worth of changes.
void OpenTransactions::spill() {
  for (auto& [xid, log] : logs_) {
    for (auto block = log.blocks.rbegin(); block != log.blocks.rend() && block->spilled.size == 0; ++block) {
      block->spilled = spill_file_.write(block->bytes.bytes());
      release(block->bytes);
    }
  }
  spare_blocks_.clear();
}

void OpenTransactions::close(Xid xid) {
  Logs::node_type node = logs_.extract(xid);
  if (node.empty()) return;
  last_ = nullptr;
  std::vector<ChangeLog::Block> blocks = std::move(node.mapped().blocks);
  for (ChangeLog::Block& block : blocks) {
    spill_file_.release(block.spilled);
    release(block.bytes);
  }
  if (spare_logs_.size() == kMaxSpare) return;
  blocks.clear();
  node.mapped() = {.blocks = std::move(blocks)};
  spare_logs_.push_back(std::move(node));
}

std::vector<Xid> OpenTransactions::xids() const {
  std::vector<Xid> result;
  result.reserve(logs_.size());
  for (const auto& [xid, log] : logs_) result.push_back(xid);
  return result;
}

Lsn OpenTransactions::oldest() const {
  Lsn result = kMaxLsn;
  for (const auto& [xid, log] : logs_) result = std::min(result, log.first);
  return result;
}

Lsn ChangeCursor::Stream::lsn() const {
  if (!rest.empty()) return {load<std::uint64_t>(rest.data())};
  return log != nullptr && next_block < log->blocks.size() ? log->blocks[next_block].first : kMaxLsn;
}

ChangeCursor::ChangeCursor(const OpenTransactions& owner, std::span<ChangeLog* const> logs)
    : spill_file_(owner.spill_file_) {
  if (logs.empty()) return;
  current_.log = logs.front();
  for (const ChangeLog* log : logs.subspan(1)) {
    if (!log->blocks.empty()) waiting_.push_back({.log = log});
  }
  std::ranges::make_heap(waiting_, std::greater(), &Stream::lsn);
}

// Makes the stream with the earliest change the current one, and loads its block.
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
  if (current_.lsn() == kMaxLsn) return false;
  if (current_.rest.empty()) {
    const ChangeLog::Block& block = current_.log->blocks[current_.next_block++];
    if (block.spilled.size != 0) spill_file_.read(block.spilled, current_.loaded);
    current_.rest = block.spilled.size != 0 ? current_.loaded.bytes() : block.bytes.bytes();
  }
  return true;
}

const PendingChange* ChangeCursor::next() {
  if ((current_.rest.empty() || !waiting_.empty()) && !switch_stream()) return nullptr;
  const Header& header = *reinterpret_cast<const Header*>(current_.rest.data());
  const Bytes tuples = current_.rest.subspan(sizeof(Header));
  change_ = {.lsn = header.lsn,
             .file = header.file,
             .old_tid = {header.old_block, header.old_offset},
             .new_tid = {header.new_block, header.new_offset},
             .kind = header.kind,
             .index = header.index,
             .before = tuples.first(header.before_size),
             .after = tuples.subspan(header.before_size, header.after_size)};
  current_.rest =
      tuples.subspan(align_up(std::size_t{header.before_size} + header.after_size, alignof(Header)));
  return &change_;
}

}  // namespace walsift
