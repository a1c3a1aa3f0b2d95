#include "storage/location.h"

#include <algorithm>

#include "storage/io/folder_store.h"
#include "storage/s3/s3_store.h"

namespace walsift {
namespace {

constexpr std::string_view kS3Scheme = "s3://";

}  // namespace

bool is_store_url(std::string_view location) { return location.starts_with(kS3Scheme); }

Store open_store(const std::string& location, const Patience& patience) {
  if (!is_store_url(location)) return open_folder_store(location);
  const std::string rest = location.substr(kS3Scheme.size());
  const std::string bucket = rest.substr(0, rest.find('/'));
  return open_s3_store(bucket, rest.substr(std::min(rest.size(), bucket.size() + 1)), patience);
}

}  // namespace walsift
