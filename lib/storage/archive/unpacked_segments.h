// Plain copies of the segments that are compressed, encrypted or remote, for an archive with many readers.
// Each reader would otherwise unpack a segment again, and hold all of it in memory.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "storage/archive/listing.h"

namespace walsift {

// The last few are kept, in nameless files. Any thread may use it.
class UnpackedSegments {
 public:
  // Nothing unless the file is a sound whole of `size` bytes. Reading it then tells why.
  std::optional<FileExtent> find(const WalFile& file, std::size_t size);

 private:
  std::mutex mutex_;
  std::deque<std::pair<std::string, FileExtent>> kept_;  // by stamp; the one used last comes first
};

}  // namespace walsift
