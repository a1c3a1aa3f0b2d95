#include "storage/s3/piece_cache.h"

#include <algorithm>

namespace walsift {

const PieceCache::Found* PieceCache::find(const std::string& name, std::uint64_t offset) const {
  const auto object = objects_.find(name);
  if (object == objects_.end()) return nullptr;
  const auto after = object->second.pieces.upper_bound(offset);
  if (after == object->second.pieces.begin()) return nullptr;
  const Found& found = *std::prev(after);
  return offset - found.first < found.second.size ? &found : nullptr;
}

bool PieceCache::is_past_end(const std::string& name, std::uint64_t offset) const {
  const auto object = objects_.find(name);
  return object != objects_.end() && offset >= object->second.size.value_or(UINT64_MAX);
}

S3Part PieceCache::read(const std::string& name, ByteRange range, const Fetch& fetch) {
  std::unique_lock lock(mutex_);
  const Found* found = nullptr;
  settled_.wait(lock, [&] {
    found = find(name, range.offset);
    return found == nullptr || found->second.file;
  });
  if (found == nullptr && !is_past_end(name, range.offset)) return fill(lock, name, range, fetch);
  S3Part part{.etag = objects_.at(name).etag, .object_size = objects_.at(name).size};
  if (found == nullptr) return part;
  const auto [offset, piece] = *found;
  lock.unlock();
  part.bytes.resize(std::min(range.size, offset + piece.size - range.offset));
  piece.file->read_exactly(piece.place + (range.offset - offset),
                           {reinterpret_cast<std::uint8_t*>(part.bytes.data()), part.bytes.size()});
  return part;
}

std::optional<std::uint64_t> PieceCache::preload(const std::string& name, ByteRange range,
                                                 const Fetch& fetch) {
  std::unique_lock lock(mutex_);
  if (find(name, range.offset) == nullptr && !is_past_end(name, range.offset)) fill(lock, name, range, fetch);
  const Found* const found = find(name, range.offset);
  if (found == nullptr) return std::nullopt;
  const std::uint64_t end = found->first + found->second.size;
  // Whoever fetches an object's first piece learns its size, and goes on.
  return end < objects_.at(name).size.value_or(0) ? std::optional(end) : std::nullopt;
}

void PieceCache::expect(const std::string& name, std::string_view etag) {
  const std::lock_guard lock(mutex_);
  const auto object = objects_.find(name);
  if (object == objects_.end() || (object->second.etag == etag && !etag.empty())) return;
  object->second.size.reset();
  drop(name, [](const Found& found) { return found.second.file != nullptr; });
}

S3Part PieceCache::fill(std::unique_lock<std::mutex>& lock, const std::string& name, ByteRange range,
                        const Fetch& fetch) {
  auto& pieces = objects_[name].pieces;
  if (const auto next = pieces.upper_bound(range.offset); next != pieces.end()) {
    range.size = std::min(range.size, next->first - range.offset);
  }
  pieces[range.offset] = {.size = range.size};
  const auto is_claim = [&](const Found& found) { return found.first == range.offset; };
  lock.unlock();
  S3Part part;
  std::optional<Piece> kept;
  try {
    part = fetch(range);
    kept = shelve(name, part.bytes);
  } catch (...) {
    lock.lock();
    drop(name, is_claim);
    settled_.notify_all();
    throw;
  }
  lock.lock();
  // Its shelf may have been dropped while it was written.
  if (kept && std::ranges::find(shelves_, kept->file, &Shelf::file) != shelves_.end()) {
    Object& object = objects_.at(name);
    if (object.etag != part.etag) drop(name, [](const Found& found) { return found.second.file != nullptr; });
    object.etag = part.etag;
    object.size = part.object_size;
    object.pieces[range.offset] = *kept;
  } else {
    drop(name, is_claim);
  }
  settled_.notify_all();
  return part;
}

// Nothing if $TMPDIR has no room: the run then goes on, and fetches again what it needs again.
std::optional<PieceCache::Piece> PieceCache::shelve(const std::string& name, const std::string& bytes) {
  constexpr std::uint64_t kLeastRoom = 4096;  // which bounds the number of pieces, and so the memory
  if (bytes.empty()) return std::nullopt;
  try {
    std::unique_lock lock(mutex_);
    if (shelves_.empty() || shelves_.back().used + bytes.size() > file_size_) {
      shelves_.push_back({std::make_shared<File>(File::temporary())});
    }
    if (shelves_.size() > kFiles) {
      const Shelf& oldest = shelves_.front();
      for (const std::string& old : oldest.names) {
        drop(old, [&](const Found& found) { return found.second.file == oldest.file; });
      }
      shelves_.pop_front();
    }
    Shelf& shelf = shelves_.back();
    Piece piece{bytes.size(), shelf.file, shelf.used};
    shelf.used += std::max<std::uint64_t>(bytes.size(), kLeastRoom);
    if (shelf.names.empty() || shelf.names.back() != name) shelf.names.push_back(name);
    lock.unlock();
    piece.file->write_at(piece.place, to_bytes(bytes));
    return piece;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void PieceCache::drop(const std::string& name, const std::function<bool(const Found&)>& is_dropped) {
  const auto object = objects_.find(name);
  if (object == objects_.end()) return;
  std::erase_if(object->second.pieces, is_dropped);
  if (object->second.pieces.empty()) objects_.erase(object);
}

}  // namespace walsift
