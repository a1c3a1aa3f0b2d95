#include "sink/export/draft_file.h"

#include <cstdio>

#include "base/crc32c.h"

namespace walsift {
namespace {

constexpr std::size_t kMinWriteSize = 32 << 10;

}  // namespace

void DraftFile::add(ChunkGroup group) {
  const std::lock_guard lock(queue_mutex_);
  queue_.push_back(std::move(group));
}

std::optional<ChunkGroup> DraftFile::take_group() {
  const std::lock_guard lock(queue_mutex_);
  if (queue_.empty()) return std::nullopt;
  ChunkGroup group = std::move(queue_.front());
  queue_.pop_front();
  return group;
}

void DraftFile::write() {
  const std::lock_guard lock(file_mutex_);
  write_groups(path_);
  file_->start_sync();
}

BatchFile DraftFile::finish(const std::string& path, bool syncs) {
  const std::lock_guard lock(file_mutex_);
  write_groups(path);
  joiner_->finish();
  flush();
  if (syncs) file_->sync();
  if (file_->path() != path && std::rename(path_.c_str(), path.c_str()) != 0)
    throw_system_error("rename", path_);
  return written_;
}

void DraftFile::write_groups(const std::string& path) {
  if (!file_) {
    file_ = File::create(path);
    joiner_ = format_.join(destination_->fields, [this](Bytes bytes) { append(bytes); });
  }
  while (std::optional<ChunkGroup> group = take_group()) {
    if (group->tail.rows > 0) group->chunks.push_back(format_.encode(destination_->fields, group->tail));
    if (!group->chunks.empty()) joiner_->add_group(group->chunks);
    written_.rows += group->chunk_rows + group->tail.rows;
  }
}

void DraftFile::append(Bytes bytes) {
  if (bytes.size() >= kMinWriteSize) {
    flush();
    return write_out(bytes);
  }
  pending_.append(bytes);
  if (pending_.size() >= 2 * kMinWriteSize) flush();
}

void DraftFile::write_out(Bytes bytes) {
  written_.crc32c = extend_crc32c(written_.crc32c, bytes);
  file_->write(bytes);
  written_.bytes += bytes.size();
}

void DraftFile::flush() {
  if (!pending_.empty()) write_out(pending_.bytes());
  pending_.clear();
}

}  // namespace walsift
