#include "redo/values/toast_store.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/crc32c.h"
#include "base/error.h"
#include "redo/values/value_index.h"

namespace walsift {
namespace {

// What must go to disk anyway passes through few blocks, which stay in the processor's cache.
constexpr std::size_t kLastingLogBudget = 4 << 20;
constexpr std::size_t kMaxFreedRanges = 4096;
constexpr std::uint32_t kMaxFreedRangeSize = 1U << 30;
constexpr std::uint64_t kFreedBetweenTidyings = 1 << 20;

// The first extent that begins after this chunk.
auto extent_after(auto& bucket, Oid value, std::uint32_t sequence) {
  const auto start_of = [](const ChunkExtent& extent) { return std::pair(extent.value, extent.first); };
  if (bucket.empty() || start_of(bucket.back()) <= std::pair(value, sequence)) return bucket.end();
  return std::ranges::upper_bound(bucket, std::pair(value, sequence), {}, start_of);
}

const ChunkExtent* extent_with(const ValueIndex::Bucket& bucket, Oid value, std::uint32_t sequence) {
  const auto next = extent_after(bucket, value, sequence);
  if (next == bucket.begin()) return nullptr;
  const ChunkExtent& extent = *std::prev(next);
  return extent.value == value && sequence < extent.end() ? &extent : nullptr;
}

auto extents_of(auto& bucket, Oid value) {
  return std::ranges::equal_range(bucket, value, {}, &ChunkExtent::value);
}

ToastChunk chunk_in(const ChunkExtent& extent, Bytes bytes, std::uint32_t sequence) {
  const Bytes rest = bytes.subspan((sequence - extent.first) * ToastChunk::kFullSize);
  return {extent.value, sequence, rest.first(std::min(rest.size(), ToastChunk::kFullSize))};
}

// Calls `visit` with the extents in the buckets that a value of this size would use, until it returns false.
void for_each_extent(ValueIndex& index, ToastKey key, std::size_t size, auto&& visit) {
  for (std::uint32_t first = 0; first * ToastChunk::kFullSize < size; first += ValueIndex::kChunksPerBucket) {
    for (const ChunkExtent& extent : extents_of(index.find(ValueIndex::bucket_of(key, first)), key.value)) {
      if (!visit(extent)) return;
    }
  }
}

}  // namespace

//   | value id | sequence | 4-byte varlena header | data
std::optional<ToastChunk> parse_toast_chunk(Bytes tuple) {
  const Tuple row(tuple);
  const Bytes values = row.values();
  if (row.column_count() != 3 || row.has_nulls() || values.size() < 9) return std::nullopt;
  const Bytes varlena = values.subspan(8);
  // PostgreSQL's reader accepts a 1-byte header too, and some rewrites have left such chunks.
  const bool is_short = varlena[0] == (varlena.size() << 1 | 1);
  const bool is_long = varlena.size() > 4 && load<std::uint32_t>(varlena.data()) == varlena.size() << 2;
  if (!is_short && !is_long) return std::nullopt;
  return ToastChunk{load<Oid>(values.data()), load<std::uint32_t>(values.data() + 4),
                    varlena.subspan(is_short ? 1 : 4)};
}

ToastAssembly::ToastAssembly(std::span<std::uint8_t> out)
    : out_(out),
      filled_((out.size() + ToastChunk::kFullSize - 1) / ToastChunk::kFullSize),
      lacking_(filled_.size()) {}

void ToastAssembly::add(std::uint32_t sequence, Bytes data) {
  const std::size_t position = sequence * ToastChunk::kFullSize;
  if (sequence >= filled_.size() || filled_[sequence] ||
      data.size() != std::min(ToastChunk::kFullSize, out_.size() - position)) {
    return;
  }
  std::memcpy(out_.data() + position, data.data(), data.size());
  filled_[sequence] = true;
  --lacking_;
}

ToastStore::ToastStore(std::string path, std::size_t budget, Lsn position)
    : path_(std::move(path)), budget_(budget) {
  if (ToastDatabase(path_).is_version_1()) migrate();
  open(path_, position);
}

ToastStore::~ToastStore() = default;

void ToastStore::open(const std::string& index_path, Lsn position) {
  database_ = std::make_unique<ToastDatabase>(index_path);
  if (database_->position() > position) {
    database_->undo();
    database_->commit();
  }
  const std::size_t log_budget = budget_ / 4 * 3;
  log_ = std::make_unique<ValueLog>(
      path_, path_.empty() ? log_budget : std::min(log_budget, kLastingLogBudget), database_->segments());
  index_ = std::make_unique<ValueIndex>(*database_, budget_ / 4);
  files_ = database_->files();
  position_ = position;
  release();
}

// The new index takes the old store's place in one step, and the deleted values in its free pages go with it.
void ToastStore::migrate() {
  const std::string draft = path_ + "-new";
  const auto remove = [](const std::string& path) {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) throw_system_error("remove", path);
  };
  remove(draft + "-journal");
  remove(draft);
  open(draft, {});
  ToastDatabase(path_).read_version_1([this](LocalFile file, const ToastChunk& chunk) { put(file, chunk); });
  write_out();
  database_->commit();
  index_.reset();
  database_.reset();
  remove(draft + "-journal");
  if (std::rename(draft.c_str(), path_.c_str()) != 0) throw_system_error("replace", path_);
  File::open(std::filesystem::absolute(path_).parent_path()).sync();
}

// A chunk mostly comes again because the WAL is read again, or its page is logged whole.
void ToastStore::put(LocalFile file, const ToastChunk& chunk, Lsn logged) {
  if (chunk.data.empty() || chunk.data.size() > ToastChunk::kFullSize ||
      chunk.sequence >= ValueIndex::kMaxChunks)
    return;
  const BucketKey key = ValueIndex::bucket_of({file, chunk.value}, chunk.sequence);
  if (const ChunkExtent* const found = extent_with(index_->find(key), chunk.value, chunk.sequence)) {
    const ChunkExtent old = *found;
    const Bytes bytes = read(old);
    if (as_text(chunk_in(old, bytes, chunk.sequence).data) == as_text(chunk.data)) return;
    forget_if(key, [&](const ChunkExtent& extent) {
      return extent.value == old.value && extent.first == old.first;
    });
    for (std::uint32_t sequence = old.first; sequence < old.end(); ++sequence) {
      if (sequence != chunk.sequence) insert(file, chunk_in(old, bytes, sequence), old.logged, old.column);
    }
  }
  insert(file, chunk, logged, 0);
}

void ToastStore::insert(LocalFile file, const ToastChunk& chunk, Lsn logged, std::int32_t column) {
  files_.insert(file);
  is_changed_ = true;
  ValueIndex::Bucket& bucket = index_->edit(ValueIndex::bucket_of({file, chunk.value}, chunk.sequence));
  const LogRange range = log_->append(chunk.data);
  auto at = extent_after(bucket, chunk.value, chunk.sequence);
  const auto goes_on = [&](const ChunkExtent& last) {
    return last.value == chunk.value && last.range.ends_at(range) &&
           last.range.size == (chunk.sequence - last.first) * ToastChunk::kFullSize;
  };
  if (at != bucket.begin() && goes_on(*std::prev(at))) {
    (--at)->range.size += range.size;
  } else {
    at = bucket.insert(at, {chunk.value, chunk.sequence, range, logged, 0, column});
  }
  if (!path_.empty()) at->crc = extend_crc32c(at->crc, chunk.data);
}

void ToastStore::put(LocalFile file, DiskPage page) {
  page.for_each_tuple([&](std::uint16_t /*offset*/, DiskTuple tuple) {
    if (tuple.hinted_aborted() || tuple.hinted_deleted()) return;
    if (const auto chunk = parse_toast_chunk(tuple.logged())) put(file, *chunk);
  });
}

void ToastStore::put(ToastKey key, Bytes value) {
  for (std::uint32_t sequence = 0; !value.empty(); ++sequence) {
    const std::size_t size = std::min(ToastChunk::kFullSize, value.size());
    put(key.file, {key.value, sequence, value.first(size)});
    value = value.subspan(size);
  }
}

void ToastStore::set_column(ToastKey key, std::int16_t attnum) {
  is_changed_ = true;
  for (ChunkExtent& extent : extents_of(index_->edit(ValueIndex::bucket_of(key, 0)), key.value))
    extent.column = attnum;
}

// The result lives until the next call. A place in the log is never used twice, so it tells what it holds.
Bytes ToastStore::read(const ChunkExtent& extent) {
  const LogRange& range = extent.range;
  if (last_read_at_ != std::pair(range.segment, range.offset) || last_read_.size() != range.size) {
    last_read_at_ = {};
    last_read_.resize(range.size);
    log_->segment(range.segment)->read(range.offset, extent.crc, last_read_);
    last_read_at_ = {range.segment, range.offset};
  }
  return last_read_;
}

void ToastStore::forget_if(BucketKey key, const ExtentTest& is_dead) {
  if (std::ranges::none_of(index_->find(key), is_dead)) return;
  is_changed_ = true;
  std::erase_if(index_->edit(key), [&](const ChunkExtent& extent) {
    if (!is_dead(extent)) return false;
    free(extent.range);
    return true;
  });
  if (freed_.size() >= kMaxFreedRanges) database_->add_freed(std::exchange(freed_, {}));
}

void ToastStore::free(const LogRange& range) {
  log_->free(range);
  freed_size_ += range.size;
  if (path_.empty()) return;
  if (!freed_.empty() && freed_.back().ends_at(range) && freed_.back().size < kMaxFreedRangeSize) {
    freed_.back().size += range.size;
  } else {
    freed_.push_back(range);
  }
}

void ToastStore::forget(ToastKey key) {
  if (!files_.contains(key.file)) return;
  index_->for_each_bucket(key, [&](BucketKey bucket) {
    forget_if(bucket, [&](const ChunkExtent& extent) { return extent.value == key.value; });
  });
  tidy_if_due();
}

void ToastStore::forget(LocalFile file) {
  if (files_.erase(file) == 0) return;
  index_->for_each_bucket(
      file, [&](BucketKey bucket) { forget_if(bucket, [](const ChunkExtent&) { return true; }); });
  tidy_if_due();
}

void ToastStore::forget_logged_since(Lsn lsn) {
  index_->flush();
  for (const BucketKey bucket : database_->logged_since(lsn))
    forget_if(bucket, [&](const ChunkExtent& extent) { return extent.logged >= lsn; });
}

bool ToastStore::contains(ToastKey key, std::uint32_t sequence) {
  return files_.contains(key.file) && sequence < ValueIndex::kMaxChunks &&
         extent_with(index_->find(ValueIndex::bucket_of(key, sequence)), key.value, sequence) != nullptr;
}

bool ToastStore::contains_part(ToastKey key, std::size_t size) {
  if (!files_.contains(key.file)) return false;
  bool found = false;
  for_each_extent(*index_, key, size, [&](const ChunkExtent&) {
    found = true;
    return false;
  });
  return found;
}

void ToastStore::for_each_chunk(LocalFile file, const std::function<void(const ToastChunk&)>& visit) {
  index_->for_each_bucket(file, [&](BucketKey key) {
    for (const ChunkExtent& extent : ValueIndex::Bucket(index_->find(key))) {
      read(extent);
      const std::vector<std::uint8_t> bytes = std::exchange(last_read_, {});
      for (std::uint32_t sequence = extent.first; sequence < extent.end(); ++sequence)
        visit(chunk_in(extent, bytes, sequence));
    }
  });
}

void ToastStore::for_each_value(LocalFile file, const std::function<void(Oid, std::int16_t)>& visit) {
  index_->for_each_bucket(file, [&](BucketKey key) {
    for (const ChunkExtent& extent : ValueIndex::Bucket(index_->find(key))) {
      if (extent.first == 0) visit(extent.value, static_cast<std::int16_t>(extent.column));
    }
  });
}

std::shared_ptr<const LoggedValue> ToastStore::locate(ToastKey key, std::size_t size) {
  if (!files_.contains(key.file)) return nullptr;
  auto value = std::make_shared<LoggedValue>();
  std::size_t found = 0;
  for_each_extent(*index_, key, size, [&](const ChunkExtent& extent) {
    if (extent.first * ToastChunk::kFullSize != found) return false;
    value->add(log_->segment(extent.range.segment), extent.range.offset, extent.range.size, extent.crc);
    found += extent.range.size;
    return found < size;
  });
  return found == size ? value : nullptr;
}

bool ToastStore::fill(ToastKey key, ToastAssembly& value) {
  if (!files_.contains(key.file)) return value.is_whole();
  for_each_extent(*index_, key, value.size(), [&](const ChunkExtent& extent) {
    const Bytes bytes = read(extent);
    for (std::uint32_t sequence = extent.first; sequence < extent.end(); ++sequence)
      value.add(sequence, chunk_in(extent, bytes, sequence).data);
    return !value.is_whole();
  });
  return value.is_whole();
}

bool ToastStore::fetch(ToastKey key, std::span<std::uint8_t> out) {
  ToastAssembly value(out);
  return fill(key, value);
}

// A store that lasts must wait for its `release`, as the forgotten values may have to come back.
void ToastStore::tidy_if_due() {
  if (path_.empty() && freed_size_ >= kFreedBetweenTidyings) compact();
}

void ToastStore::compact() {
  freed_size_ = 0;
  const std::set<std::uint32_t> sparse = log_->close_sparse_segments();
  const auto must_move = [&](const ChunkExtent& extent) { return sparse.contains(extent.range.segment); };
  const auto move_extents = [&](BucketKey key) {
    if (std::ranges::none_of(index_->find(key), must_move)) return;
    is_changed_ = true;
    for (ChunkExtent& extent : index_->edit(key)) {
      if (must_move(extent)) log_->free(std::exchange(extent.range, log_->append(read(extent))));
    }
  };
  if (!sparse.empty()) {
    for (const LocalFile file : files_) index_->for_each_bucket(file, move_extents);
  }
  log_->drop_empty_segments();
}

// The index must never point to bytes that a crash could take.
void ToastStore::write_out() {
  log_->sync();
  index_->flush();
  database_->add_freed(std::exchange(freed_, {}));
  database_->set_state(position_, log_->segments());
}

// A position that has gone back must be stored, or the next opening would undo the last sync.
void ToastStore::sync(Lsn position) {
  is_changed_ |= position < position_;
  position_ = position;
  if (path_.empty() || !is_changed_) return;
  write_out();
  database_->commit();
  is_changed_ = false;
}

// With nothing to wipe, the settling can wait for the next commit, as the next opening would do it again.
void ToastStore::release() {
  if (path_.empty()) return;
  if (!database_->has_freed()) return database_->settle();
  compact();
  database_->for_each_freed([this](LogRange range) { log_->wipe(range); });
  write_out();
  database_->settle();
  database_->commit();
  is_changed_ = false;
  log_->remove_dropped_files();
}

}  // namespace walsift
