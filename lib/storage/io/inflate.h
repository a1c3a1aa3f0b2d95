// Streams that decompress.
#pragma once

#include <string_view>

#include "base/error.h"
#include "storage/io/stream.h"

namespace walsift {

class CompressionError : public Error {
 public:
  using Error::Error;
};

// For content whose format is known from elsewhere: gzip, zlib, zstd, lz4, bzip2, xz, lzma, brotli or snappy.
StreamPtr inflate_as(StreamPtr stored, std::string_view codec);

// Goes by the first bytes, and by the path only for formats that have no magic. Plain content passes through.
StreamPtr inflate_if_packed(StreamPtr stored);

}  // namespace walsift
