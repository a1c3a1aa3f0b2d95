// A prefix in a bucket of S3, or of a server that speaks its protocol, as an object store.
#pragma once

#include <string>

#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

// The prefix is taken as it is typed, with no percent signs decoded, as the AWS CLI takes it.
Store open_s3_store(const std::string& bucket, std::string prefix, const Patience& patience);

}  // namespace walsift
