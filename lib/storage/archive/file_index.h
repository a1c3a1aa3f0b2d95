// Finds the files of a segment.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "storage/archive/listing.h"

namespace walsift {

// The files of one cluster at one moment, by name.
class FileIndex {
 public:
  FileIndex(Listings listings, std::uint32_t segment_size);

  std::vector<WalFile> segment_files(SegmentName name) const;  // the best first
  std::vector<WalFile> history_files(Timeline timeline) const;
  std::vector<WalFile> backup_history_files() const;
  const std::vector<Timeline>& timelines() const { return timelines_; }

  // The nearest segment of the same timeline, which may be `name` itself.
  std::optional<SegmentName> first_from(SegmentName name) const;
  std::optional<SegmentName> last_until(SegmentName name) const;

 private:
  struct Item {
    const Listing* listing;
    const Listing::Entry* entry;

    SegmentName name() const { return entry->name.segment; }
  };

  static std::vector<WalFile> files(std::span<const Item> items);

  Listings listings_;
  std::vector<Item> segments_, histories_, backups_;
  std::vector<Timeline> timelines_;
};

}  // namespace walsift
