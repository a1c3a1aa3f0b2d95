// Keeps the ranges of remote objects that were fetched, so that none is fetched twice while there is room.
//
// They lie as they are stored, so still encrypted, in a few nameless files in $TMPDIR, of which the oldest is
// dropped whole. A range that one thread is fetching is awaited by the others. All ranges that are kept of an
// object have the same ETag.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "storage/s3/s3_bucket.h"

namespace walsift {

// Any thread may use it.
class PieceCache {
 public:
  using Fetch = std::function<S3Part(ByteRange)>;

  explicit PieceCache(std::uint64_t capacity) : file_size_(capacity / kFiles) {}

  // The first bytes of the range, from here or from `fetch`.
  S3Part read(const std::string& name, ByteRange range, const Fetch& fetch);
  // The same without the bytes, and without waiting. Returns where the next piece begins, if the object is
  // known to go on there.
  std::optional<std::uint64_t> preload(const std::string& name, ByteRange range, const Fetch& fetch);
  // Forgets the object if it has another ETag now.
  void expect(const std::string& name, std::string_view etag);

 private:
  static constexpr std::size_t kFiles = 16;

  struct Piece {
    std::uint64_t size = 0;
    std::shared_ptr<File> file;  // null while it is being fetched
    std::uint64_t place = 0;
  };
  struct Object {
    std::string etag;
    std::optional<std::uint64_t> size;
    std::map<std::uint64_t, Piece> pieces;  // by offset; they never overlap
  };
  struct Shelf {
    std::shared_ptr<File> file;
    std::uint64_t used = 0;
    std::vector<std::string> names;
  };
  using Found = std::pair<const std::uint64_t, Piece>;

  const Found* find(const std::string& name, std::uint64_t offset) const;
  bool is_past_end(const std::string& name, std::uint64_t offset) const;
  S3Part fill(std::unique_lock<std::mutex>& lock, const std::string& name, ByteRange range,
              const Fetch& fetch);
  std::optional<Piece> shelve(const std::string& name, const std::string& bytes);
  void drop(const std::string& name, const std::function<bool(const Found&)>& is_dropped);

  const std::uint64_t file_size_;
  std::mutex mutex_;
  std::condition_variable settled_;
  std::map<std::string, Object> objects_;  // each has a piece
  std::deque<Shelf> shelves_;
};

}  // namespace walsift
