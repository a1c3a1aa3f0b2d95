// Where in the log the chunks of each large value lie. It keeps what fits its budget in memory.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "redo/values/toast_database.h"

namespace walsift {

// Consecutive chunks of one value that lie together in the log. All but the last are full. This is stored as
// it is in memory.
struct ChunkExtent {
  Oid value{};
  std::uint32_t first = 0;  // the sequence number
  LogRange range;
  Lsn logged;  // where the WAL has the first chunk; 0 if no scan of it need bring that again
  std::uint32_t crc = 0;
  std::int32_t column = 0;  // the attnum, if it is known

  std::uint32_t end() const {
    return first +
           static_cast<std::uint32_t>((range.size + ToastChunk::kFullSize - 1) / ToastChunk::kFullSize);
  }
};
static_assert(sizeof(ChunkExtent) == 40);

// A bucket has the extents of 64 neighbouring value ids within 64 sequence numbers, in that order. Ids are
// handed out in a row, so the database sees one write for many values, and no bucket can grow large.
class ValueIndex {
 public:
  using Bucket = std::vector<ChunkExtent>;
  using Visitor = std::function<void(BucketKey)>;

  static constexpr std::uint32_t kChunksPerBucket = 64;
  static constexpr std::uint32_t kMaxChunks = 1U << 20;  // PostgreSQL's values end at 1 GB

  static BucketKey bucket_of(ToastKey key, std::uint32_t sequence) {
    return {key.file, std::int64_t{raw(key.value) / 64} * kMaxChunks + sequence / kChunksPerBucket};
  }

  ValueIndex(ToastDatabase& database, std::size_t budget) : database_(database), budget_(budget) {}

  // A bucket lives until one is asked for by another key.
  const Bucket& find(BucketKey key) { return cached(key).extents; }
  Bucket& edit(BucketKey key);

  // `visit` may find and edit buckets.
  void for_each_bucket(LocalFile file, const Visitor& visit) { for_each_between({file}, INT64_MAX, visit); }
  void for_each_bucket(ToastKey key, const Visitor& visit) {
    for_each_between(bucket_of(key, 0), bucket_of(key, kMaxChunks - 1).number, visit);
  }

  // Gives the edits to the database.
  void flush();

 private:
  struct Cached {
    Bucket extents;
    std::size_t memory = 0;  // as it was last counted
    bool is_edited = false;
  };
  using Cache = std::map<BucketKey, Cached>;

  Cached& cached(BucketKey key) {
    return last_ != nullptr && last_->first == key ? last_->second : fetch(key);
  }
  Cached& fetch(BucketKey key);
  void for_each_between(BucketKey first, std::int64_t last, const Visitor& visit);

  ToastDatabase& database_;
  std::size_t budget_, memory_ = 0;
  Cache cache_;
  Cache::value_type* last_ = nullptr;
};

}  // namespace walsift
