// The pages of the WAL, whatever they hold.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "wal/reader.h"

namespace walsift {

struct WalPage {
  Lsn lsn;
  std::string_view file;
  WalPageHeader header;
  std::optional<SegmentHeader> segment;  // on a segment's first page
  std::optional<Fault> fault;            // what is wrong with the header
};

// Visits every page of the range that a file holds, sound or not, until `visit` returns false.
// Missing segments are passed over, and a file that cannot be read throws a WalError.
void for_each_page(const Archive& archive, const ReadOptions& options, ThreadPool& pool,
                   const std::function<bool(const WalPage&)>& visit);

}  // namespace walsift
