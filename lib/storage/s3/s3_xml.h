// The XML in which S3 answers.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/io/object_store.h"

namespace walsift {

struct S3ListingPage {
  FolderContent content;   // with keys as the bucket has them
  std::string next_token;  // empty on the last page
};

// Nothing unless it is a whole page of ListObjectsV2.
std::optional<S3ListingPage> parse_s3_listing(std::string_view xml);

// The ETag in an ObjectInfo's version, or in a header.
std::string_view etag_in(std::string_view text);

// All are empty if the body is not S3's, as a proxy's is not.
struct S3Complaint {
  std::string code, message, region;
};

S3Complaint parse_s3_complaint(std::string_view xml);

}  // namespace walsift
