// The two requests that walsift makes of a bucket, with their retries.
//
// Only S3's own NoSuchKey means that a file is missing. Whatever else keeps an answer from coming is an
// Interruption, so that no denial or outage can pass for the end of an archive or for damage in it.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/object_pool.h"
#include "storage/io/patience.h"
#include "storage/s3/s3_connection.h"
#include "storage/s3/s3_endpoint.h"
#include "storage/s3/s3_xml.h"

namespace walsift {

// Bytes from the start of a range: at least one, unless the object ends before it.
struct S3Part {
  std::string bytes;
  std::string etag;
  std::optional<std::uint64_t> object_size;
};

// Any thread may use it.
class S3Bucket {
 public:
  S3Bucket(const std::string& name, Patience patience);

  // Tells it from buckets of the same name on other servers.
  const std::string& address() const { return address_; }

  S3ListingPage list(const S3Query& query);
  S3Part read(const std::string& key, ByteRange range);
  // One attempt, which ends early once `cancelled` is set.
  S3Part try_reading(const std::string& key, ByteRange range, const std::atomic<bool>& cancelled);

 private:
  struct Request {
    std::string key;
    S3Query query;
    std::optional<ByteRange> range;
    // Takes what it needs from an answer, or says what is wrong with it.
    std::function<std::optional<std::string>(S3Answer&)> take;
    const std::atomic<bool>* cancelled = nullptr;
  };
  struct Failure {
    enum class Outlook : std::uint8_t { kLasts, kMayPass, kMended };

    std::string cause, remedy;
    Outlook outlook = Outlook::kLasts;
  };

  S3Part read_part(const std::string& key, ByteRange range, const std::atomic<bool>* cancelled);
  void insist(const Request& request);
  std::optional<Failure> attempt(const Request& request);
  S3Call call_for(const Request& request);
  Failure judge_refusal(const Request& request, const S3Call& call, const S3Answer& answer);
  std::string url_of(const Request& request) const;

  Patience patience_;
  Alarm outage_{patience_};
  std::string name_, address_;
  AwsKeyring keyring_;
  ObjectPool<S3Connection> connections_;
  std::atomic<bool> has_worked_ = false;
  unsigned attempts_;

  std::mutex mutex_;
  S3Endpoint endpoint_;  // its region changes if the server names another
};

}  // namespace walsift
