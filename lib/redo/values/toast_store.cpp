#include "redo/values/toast_store.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "redo/values/toast_database.h"

namespace walsift {
namespace {

constexpr std::size_t kChunkOverhead = 112;
constexpr std::size_t kMaxForgotten = 1 << 14;
// What must go to disk anyway goes in small steps, while other threads have work.
constexpr std::size_t kLastingBudget = 8 << 20;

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
    : path_(std::move(path)), budget_(path_.empty() ? budget : std::min(budget, kLastingBudget)) {
  if (path_.empty() || ::access(path_.c_str(), F_OK) != 0) return;
  disk_ = std::make_unique<ToastDatabase>(path_);
  for (const ToastKey key : disk_->doomed_by(position)) {
    if (key.value == Oid{}) {
      forgotten_files_.insert(key.file);
    } else {
      forgotten_.insert(key);
    }
  }
  has_doomed_ = true;
  release();
  files_ = disk_->files();
}

ToastStore::~ToastStore() = default;

void ToastStore::put(LocalFile file, const ToastChunk& chunk) {
  const ToastKey key{file, chunk.value};
  if (!forgotten_.empty()) forgotten_.erase(key);
  if (!forgotten_files_.empty()) forgotten_files_.erase(file);
  files_.insert(file);
  const std::size_t count = chunks_.size();
  std::string& data = chunks_.try_emplace(chunks_.end(), ChunkKey{key, chunk.sequence})->second;
  memory_ += (chunks_.size() - count) * kChunkOverhead + chunk.data.size() - data.size();
  data = as_text(chunk.data);
  if (memory_ > budget_) flush();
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

void ToastStore::erase(Chunks::iterator first, Chunks::iterator last) {
  for (auto chunk = first; chunk != last; ++chunk) memory_ -= kChunkOverhead + chunk->second.size();
  chunks_.erase(first, last);
}

void ToastStore::forget(ToastKey key) {
  if (!files_.contains(key.file)) return;
  erase(chunks_.lower_bound({key, 0}), chunks_.upper_bound({key, UINT32_MAX}));
  if (disk_) forgotten_.insert(key);
  if (path_.empty() && forgotten_.size() > kMaxForgotten) release();
}

void ToastStore::forget(LocalFile file) {
  if (files_.erase(file) == 0) return;
  erase(chunks_.lower_bound({{file}, 0}), chunks_.upper_bound({{file, Oid{UINT32_MAX}}, UINT32_MAX}));
  if (disk_) forgotten_files_.insert(file);
  if (path_.empty()) release();
}

void ToastStore::erase(LocalFile file) {
  forget(file);
  if (forgotten_files_.erase(file) != 0) disk_->erase(file);
}

bool ToastStore::contains(ToastKey key, std::uint32_t sequence) {
  return files_.contains(key.file) &&
         (chunks_.contains({key, sequence}) || (may_be_on_disk(key) && disk_->contains(key, sequence)));
}

void ToastStore::for_each_chunk(LocalFile file, const std::function<void(const ToastChunk&)>& visit) {
  if (!files_.contains(file)) return;
  flush();
  if (!disk_) return;
  disk_->read({file}, Oid{UINT32_MAX}, [&](const ToastChunk& chunk) {
    if (may_be_on_disk({file, chunk.value})) visit(chunk);
  });
}

bool ToastStore::fill(ToastKey key, ToastAssembly& value) {
  if (!files_.contains(key.file)) return value.is_whole();
  for (auto chunk = chunks_.lower_bound({key, 0}); chunk != chunks_.end() && chunk->first.first == key;
       ++chunk) {
    value.add(chunk->first.second, to_bytes(chunk->second));
  }
  if (!value.is_whole() && may_be_on_disk(key))
    disk_->read(key, key.value, [&](const ToastChunk& chunk) { value.add(chunk.sequence, chunk.data); });
  return value.is_whole();
}

bool ToastStore::fetch(ToastKey key, std::span<std::uint8_t> out) {
  ToastAssembly value(out);
  return fill(key, value);
}

void ToastStore::flush() {
  if (chunks_.empty()) return;
  if (!disk_) disk_ = std::make_unique<ToastDatabase>(path_);
  for (const auto& [key, data] : chunks_) disk_->write(key.first, key.second, to_bytes(data));
  erase(chunks_.begin(), chunks_.end());
  disk_->start_sync();
}

void ToastStore::sync(Lsn position) {
  if (path_.empty()) return;
  flush();
  if (!disk_) return;
  std::vector<ToastKey> doomed(forgotten_.begin(), forgotten_.end());
  for (const LocalFile file : forgotten_files_) doomed.push_back({file});
  if (std::exchange(has_doomed_, !doomed.empty()) || has_doomed_) disk_->set_doomed(position, doomed);
  disk_->commit();
}

void ToastStore::release() {
  for (const ToastKey key : std::exchange(forgotten_, {})) disk_->erase(key);
  for (const LocalFile file : std::exchange(forgotten_files_, {})) disk_->erase(file);
  if (std::exchange(has_doomed_, false)) disk_->set_doomed({}, {});
  if (disk_) disk_->commit();
}

}  // namespace walsift
