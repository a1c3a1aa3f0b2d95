// Where the requests for a bucket go, and how their URLs are spelt.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "storage/s3/aws_profile.h"

namespace walsift {

using S3Query = std::map<std::string, std::string>;

struct S3Endpoint {
  // Throws for a setting that makes no sense.
  static S3Endpoint of(const std::string& bucket, const AwsProfile& profile);

  // In the canonical form that is signed, as libcurl before 8.3 signs a URL just as it is given.
  std::string url(std::string_view key, const S3Query& query) const;

  std::string bucket, region;
  std::string base;  // SCHEME://HOST[:PORT][/PATH]; empty for Amazon's own
  bool bucket_in_host = false;
  std::string ca_bundle;
  unsigned attempts = 10;
};

bool is_region_name(std::string_view text);

}  // namespace walsift
