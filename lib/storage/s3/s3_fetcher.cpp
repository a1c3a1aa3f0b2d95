#include "storage/s3/s3_fetcher.h"

#include <algorithm>

#include "storage/s3/piece_cache.h"

namespace walsift {
namespace {

constexpr std::size_t kFetchThreads = 16, kMaxJobs = 1024;
// More of one object would push out what was fetched for others and is not yet read.
constexpr std::uint64_t kMaxPrefetch = std::uint64_t{64} << 20;

// A run opens the same repository several times: for its WAL, for a backup, for each cluster.
PieceCache& piece_cache() {
  static PieceCache cache(std::uint64_t{1} << 30);
  return cache;
}

}  // namespace

S3Fetcher::~S3Fetcher() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  job_added_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

S3ListingPage S3Fetcher::list(const S3Query& query) {
  S3ListingPage page = bucket_.list(query);
  for (const ObjectInfo& object : page.content.objects) {
    piece_cache().expect(name_of(object.key), etag_in(object.version));
  }
  return page;
}

S3Part S3Fetcher::read(const std::string& key, ByteRange range) {
  // A reader that overtakes the queue does the job itself, which saves it several small requests.
  if (const std::optional<Job> job = dequeue(key, range.offset)) run(*job);
  return piece_cache().read(name_of(key), range,
                            [&](ByteRange missing) { return bucket_.read(key, missing); });
}

void S3Fetcher::prefetch(const std::string& key, ByteRange range) {
  enqueue({key, range.offset, range.offset + std::min(range.size, kMaxPrefetch)}, false);
}

void S3Fetcher::enqueue(Job job, bool is_urgent) {
  const std::lock_guard lock(mutex_);
  if (closing_ || job.begin >= job.end || jobs_.size() >= kMaxJobs || std::ranges::count(jobs_, job) > 0)
    return;
  jobs_.insert(is_urgent ? jobs_.begin() : jobs_.end(), std::move(job));
  if (jobs_.size() > idle_ && threads_.size() < kFetchThreads) threads_.emplace_back([this] { work(); });
  job_added_.notify_one();
}

std::optional<S3Fetcher::Job> S3Fetcher::dequeue(const std::string& key, std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(jobs_, [&](const Job& job) { return job.begin == offset && job.key == key; });
  if (found == jobs_.end()) return std::nullopt;
  Job job = std::move(*found);
  jobs_.erase(found);
  return job;
}

void S3Fetcher::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    job_added_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
    --idle_;
    if (closing_) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    run(job);
    lock.lock();
  }
}

// Takes one piece. A piece that is under way elsewhere is passed over, so a range whose start is known is
// soon spread over the threads.
void S3Fetcher::run(const Job& job) {
  const auto fetch = [&](ByteRange missing) { return bucket_.try_reading(job.key, missing, closing_); };
  const ByteRange range{job.begin, std::min(job.end - job.begin, kMaxS3Piece)};
  try {
    if (const auto next = piece_cache().preload(name_of(job.key), range, fetch))
      enqueue({job.key, *next, job.end}, true);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the reader meets it in its turn
  }
}

}  // namespace walsift
