#include "redo/values/value_log.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/fresh_memory.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

constexpr std::size_t kMinLogBlock = 16 << 10, kMaxLogBlock = 1 << 20;
constexpr std::size_t kBlocksWrittenAhead = 3, kMaxEarlySyncs = 2;
// Segments grow with the log, so that there are never many files to keep open.
constexpr std::uint64_t kMinSegmentSize = 16 << 20, kSegmentShare = 16;
constexpr std::uint64_t kMinWaste = 1 << 20;

LogSegment::Block allocate_block(std::size_t size) {
  LogSegment::Block block(static_cast<std::uint8_t*>(std::aligned_alloc(kCacheLineSize, size)), &std::free);
  if (!block) throw std::bad_alloc();
  prefault({block.get(), size});
  return block;
}

void remove_segment_file(const std::string& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw_system_error("remove", path);
}

std::filesystem::path folder_of(const std::string& path) {
  return std::filesystem::absolute(path).parent_path();
}

}  // namespace

ValueLog::ValueLog(std::string path, std::size_t budget, std::span<const SegmentUse> segments)
    : path_(std::move(path)),
      block_size_(std::clamp(std::bit_floor(budget / 8), kMinLogBlock, kMaxLogBlock)),
      max_blocks_(std::max(budget / block_size_, kBlocksWrittenAhead + 1)) {
  if (!path_.empty()) open_files(segments);
}

ValueLog::~ValueLog() {
  for (const CachedBlock& block : blocks_) {
    if (block.write && writer_) writer_->cancel(*block.write);
  }
}

void ValueLog::open_files(std::span<const SegmentUse> segments) {
  std::set<std::string> names;
  for (const SegmentUse& use : segments) {
    const std::string path = path_of(use.number);
    if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT)
      throw_damaged_store(path, "this file is missing");
    const auto data = std::make_shared<LogSegment>(path, block_size_);
    const std::uint64_t size = data->file().size();
    if (size < use.size) throw_damaged_store(path, fmt::format("it has {} bytes of {}", size, use.size));
    if (size > use.size && ::ftruncate(data->file().descriptor(), static_cast<off_t>(use.size)) != 0)
      throw_system_error("shorten", path);
    last_number_ = static_cast<std::uint32_t>(use.number);
    last_ = &segments_.emplace(last_number_, Segment{use, data}).first->second;
    names.insert(std::filesystem::path(path).filename());
  }
  last_limit_ = std::max(kMinSegmentSize, total_size() / kSegmentShare);

  const std::string stem = std::filesystem::path(path_).filename().string() + ".";
  std::error_code no_folder_yet;
  for (const auto& item : std::filesystem::directory_iterator(folder_of(path_), no_folder_yet)) {
    const std::string name = item.path().filename();
    if (name.starts_with(stem) && !names.contains(name)) remove_segment_file(item.path());
  }
}

std::string ValueLog::path_of(std::uint64_t number) const {
  return path_.empty() ? "" : fmt::format("{}.{}", path_, number);
}

std::uint64_t ValueLog::total_size() const {
  std::uint64_t total = 0;
  for (const auto& [number, segment] : segments_) total += segment.use.size;
  return total;
}

LogRange ValueLog::append(Bytes bytes) {
  if (last_ == nullptr || last_->use.size >= last_limit_) start_segment();
  const LogRange range{last_->use.size, last_number_, static_cast<std::uint32_t>(bytes.size())};
  last_->needs_sync = true;
  while (!bytes.empty()) {
    if (room_ == 0) failure_.guard([this] { start_block(); });
    CachedBlock& block = blocks_.back();
    const std::size_t count = std::min(room_, bytes.size());
    std::memcpy(block.data + block.size, bytes.data(), count);
    block.size += count;
    room_ -= count;
    last_->use.size += count;
    bytes = bytes.subspan(count);
  }
  last_->use.live += range.size;
  return range;
}

void ValueLog::start_segment() {
  if (!path_.empty() && last_ != nullptr) sync_early(last_->data);
  last_limit_ = std::max(kMinSegmentSize, total_size() / kSegmentShare);
  ++last_number_;
  Segment segment{{last_number_}, std::make_shared<LogSegment>(path_of(last_number_), block_size_)};
  last_ = &segments_.emplace(last_number_, std::move(segment)).first->second;
  room_ = 0;
  has_new_files_ = true;
}

// On a thread of its own, as a sync on the writer's would hold up the blocks.
void ValueLog::sync_early(const std::shared_ptr<LogSegment>& segment) {
  if (!early_syncs_) early_syncs_.emplace(syncer_.emplace(2), kMaxEarlySyncs);
  failure_.guard([&] { early_syncs_->offer([segment, &file = segment->file()] { file.sync(); }); });
}

// A log that lasts writes each block when it is full, and a temporary one shortly before it needs the room.
void ValueLog::start_block() {
  std::erase_if(blocks_, [](const CachedBlock& block) { return block.segment.expired(); });
  if (!path_.empty() && !blocks_.empty()) start_write(blocks_.back());
  for (std::size_t i = 0; i + max_blocks_ < blocks_.size() + kBlocksWrittenAhead; ++i)
    start_write(blocks_[i]);
  LogSegment::Block block = blocks_.size() < max_blocks_ ? fresh_block() : evict_block();
  std::uint8_t* const data = block.get();
  last_->data->add_block(last_->use.size, std::move(block));
  blocks_.push_back({.segment = last_->data, .offset = last_->use.size, .data = data});
  room_ = block_size_;
}

// Fresh memory costs more than to fill it, so a log that keeps growing has its thread get the next block.
LogSegment::Block ValueLog::fresh_block() {
  LogSegment::Block block = fresh_ && !fresh_->empty() ? fresh_->take() : allocate_block(block_size_);
  if (block_size_ == kMaxLogBlock && !blocks_.empty() && blocks_.size() + 1 < max_blocks_) {
    if (!fresh_) fresh_.emplace(writer());
    fresh_->submit([] { return allocate_block(kMaxLogBlock); });
  }
  return block;
}

// The caller counts as one thread. Small blocks mean little memory, as for one of many databases.
ThreadPool& ValueLog::writer() {
  return writer_ ? *writer_
                 : writer_.emplace(block_size_ < (64 << 10) ? 1 : 2, ThreadPool::Helping::kOnlyIfAlone);
}

LogSegment::Block ValueLog::evict_block() {
  finish_write(blocks_.front());
  const std::shared_ptr<LogSegment> segment = blocks_.front().segment.lock();
  const std::uint64_t offset = blocks_.front().offset;
  blocks_.pop_front();
  return segment ? segment->remove_block(offset) : allocate_block(block_size_);
}

void ValueLog::start_write(CachedBlock& block) {
  if (block.submitted == block.size) return;
  const std::shared_ptr<LogSegment> segment = block.segment.lock();
  if (!segment) return;
  const Bytes bytes(block.data + block.submitted, block.size - block.submitted);
  block.write =
      writer().submit([segment, &file = segment->file(), at = block.offset + block.submitted, bytes] {
        file.write_at(at, bytes);
        if (!segment->path().empty()) file.start_sync();
      });
  block.submitted = block.size;
}

void ValueLog::finish_write(CachedBlock& block) {
  if (block.write) writer().wait(*std::exchange(block.write, nullptr));
}

// Finding a segment's values costs a pass over the index, which must be worth it.
std::set<std::uint32_t> ValueLog::close_sparse_segments() {
  std::set<std::uint32_t> sparse;
  std::uint64_t waste = 0;
  for (const auto& [number, segment] : segments_) {
    if (segment.use.live == 0 || 2 * segment.use.live >= segment.use.size) continue;
    sparse.insert(number);
    waste += segment.use.size - segment.use.live;
  }
  if (waste < std::max(kMinWaste, total_size() / kSegmentShare)) return {};
  if (sparse.contains(last_number_)) last_ = nullptr;
  return sparse;
}

void ValueLog::drop_empty_segments() {
  if (last_ != nullptr && last_->use.live == 0) last_ = nullptr;
  std::erase_if(segments_, [this](const auto& entry) {
    const Segment& segment = entry.second;
    if (segment.use.live == 0 && !path_.empty()) dropped_.push_back(segment.data->path());
    return segment.use.live == 0;
  });
}

void ValueLog::remove_dropped_files() {
  for (const std::string& path : std::exchange(dropped_, {})) remove_segment_file(path);
}

void ValueLog::wipe(LogRange range) {
  const auto found = segments_.find(range.segment);
  if (found == segments_.end()) return;
  static const std::vector<std::uint8_t> kZeros(256 << 10);
  found->second.needs_sync = true;
  for (std::size_t done = 0; done < range.size; done += kZeros.size()) {
    const std::size_t count = std::min(kZeros.size(), range.size - done);
    found->second.data->file().write_at(range.offset + done, {kZeros.data(), count});
  }
}

void ValueLog::sync() {
  failure_.guard([this] {
    for (CachedBlock& block : blocks_) {
      start_write(block);
      finish_write(block);
    }
    if (early_syncs_) early_syncs_->finish();
    for (auto& [number, segment] : segments_) {
      if (std::exchange(segment.needs_sync, false)) segment.data->file().sync();
    }
    if (std::exchange(has_new_files_, false)) File::open(folder_of(path_)).sync();
  });
}

std::vector<SegmentUse> ValueLog::segments() const {
  std::vector<SegmentUse> uses;
  uses.reserve(segments_.size());
  for (const auto& [number, segment] : segments_) uses.push_back(segment.use);
  return uses;
}

}  // namespace walsift
