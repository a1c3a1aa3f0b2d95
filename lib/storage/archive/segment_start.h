// Identifies a segment by its header.
#pragma once

#include <optional>

#include "pg/record/wal_page_header.h"
#include "pg/version/major.h"
#include "storage/archive/listing.h"

// What the first bytes of a segment's file tell.

namespace walsift {

// What the long page header of every segment of one cluster says.
struct ClusterIdentity {
  std::uint64_t system_id = 0;  // 0 if no file has kept its header
  const Major* major = nullptr;
  std::uint32_t segment_size = 0;

  bool operator==(const ClusterIdentity&) const = default;
};

// Throws an Error that says why the file names no cluster that can be read.
ClusterIdentity identify(const WalFile& file);

// The major version and the segment size of a file that begins with zeros, from its later pages.
std::optional<ClusterIdentity> identify_headless(const WalFile& file);

// Whether its first record follows no other, as after initdb, pg_upgrade or pg_resetwal.
bool opens_history(const WalFile& file);

// Whether the file is blank or recycled, as a server prepares it for the segment at `begin`.
bool is_unwritten_file(const WalFile& file, Lsn begin);

}  // namespace walsift
