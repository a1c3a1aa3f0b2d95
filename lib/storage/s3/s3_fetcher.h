// Reads a bucket's objects through the process's cache, and fetches ahead on threads of its own. Those mostly
// wait for the network, so they are many more than the cores.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "storage/s3/s3_bucket.h"

namespace walsift {

inline constexpr std::uint64_t kMaxS3Piece = std::uint64_t{8} << 20;

// Any thread may use it.
class S3Fetcher {
 public:
  S3Fetcher(const std::string& bucket, Patience patience) : bucket_(bucket, std::move(patience)) {}
  S3Fetcher(const S3Fetcher&) = delete;
  S3Fetcher& operator=(const S3Fetcher&) = delete;
  ~S3Fetcher();

  // What the cache holds of an object that has changed is dropped.
  S3ListingPage list(const S3Query& query);
  S3Part read(const std::string& key, ByteRange range);
  void prefetch(const std::string& key, ByteRange range);

 private:
  struct Job {
    std::string key;
    std::uint64_t begin = 0, end = 0;

    bool operator==(const Job&) const = default;
  };

  std::string name_of(const std::string& key) const { return bucket_.address() + '/' + key; }
  void enqueue(Job job, bool is_urgent);
  std::optional<Job> dequeue(const std::string& key, std::uint64_t offset);
  void work();
  void run(const Job& job);

  S3Bucket bucket_;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  std::condition_variable job_added_;
  std::deque<Job> jobs_;
  std::size_t idle_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace walsift
