// One signed GET over one connection, which stays open for the next. It does not judge the answer.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "storage/io/object_store.h"
#include "storage/s3/aws_keys.h"

namespace walsift {

struct S3Call {
  std::string url, region, ca_bundle;
  AwsKeys keys;
  std::optional<ByteRange> range;
  std::size_t max_body = 0;
  std::function<bool()> should_abort;  // asked at least once a second
};

struct S3Answer {
  enum class Transfer : std::uint8_t { kWhole, kTooLong, kBroken, kImpossible, kAborted };

  Transfer transfer = Transfer::kWhole;
  std::string trouble;  // in libcurl's words
  long status = 0;
  std::string body;  // as much of it as came
  std::string etag, content_range, content_length, bucket_region;
};

class S3Connection {
 public:
  S3Connection();
  S3Connection(const S3Connection&) = delete;
  S3Connection& operator=(const S3Connection&) = delete;
  ~S3Connection();

  S3Answer get(const S3Call& call);

 private:
  std::string header(const char* name) const;

  void* curl_;
};

}  // namespace walsift
