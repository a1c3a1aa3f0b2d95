// The faults that an archive can have.
#pragma once

#include <string>

#include "base/error.h"
#include "pg/ids.h"

namespace walsift {

// Why WAL cannot be read on, and what WalError::lsn then means.
enum class Fault : std::uint8_t {
  kMissingSegment,     // the segment's first byte
  kUnreadableFile,     // the same; the system refused, or the file is encrypted
  kBadCompression,     // the same
  kBadFileChecksum,    // the same; the content is not what the repository stored
  kForeignSystem,      // the same
  kConflictingCopies,  // the same; two files of one name hold different WAL
  kOversizedSegment,   // the same; a server refuses the file, though its WAL can be read
  kTruncatedSegment,   // the first byte that is lost
  kBlankPage,          // the page, whose header is zeros
  kStalePage,          // the page, which carries another address
  kBadPageHeader,      // the page
  kBlankRecord,        // the record, whose length is zero
  kZeroedTail,         // the same, or its page; there are only zeros from there to the segment's end
  kStaleRecord,        // the sound record that a recycled file holds from its last use
  kBadRecordHeader,    // the record
  kBadChecksum,        // the record
  kBadLink,            // the sound record or page that does not continue the WAL before it
};

struct WalError : Error {
  WalError(Fault kind, std::string segment_name, Lsn at, const Error& description)
      : Error(description), fault(kind), segment(std::move(segment_name)), lsn(at) {}

  Fault fault;
  std::string segment;  // the 24-digit name of the one that holds `lsn`
  Lsn lsn;
};

}  // namespace walsift
