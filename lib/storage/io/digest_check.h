// Holds content against the hash that a repository has for it.
#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "storage/io/stream.h"

namespace walsift {

class ChecksumError : public Error {
 public:
  using Error::Error;
};

// Passes the content through. The read that reaches its end throws unless it has this hexadecimal hash.
// `algorithm` is OpenSSL's name for it, such as SHA1 or SHA256.
StreamPtr check_digest(StreamPtr content, std::string_view algorithm, std::string expected);
void check_digest(Bytes content, const std::string& path, std::string_view algorithm, std::string expected);

}  // namespace walsift
