#pragma once

#include <map>
#include <optional>
#include <string>

#include "archive/listing.h"
#include "archive/page_header.h"
#include "pg/major.h"

namespace walsift {

// What the long page header of every segment of one cluster says.
struct ClusterIdentity {
  std::uint64_t system_id = 0;
  const Major* major = nullptr;
  std::uint32_t segment_size = 0;

  bool operator==(const ClusterIdentity&) const = default;
};

struct SegmentStart {
  WalPageHeader page;
  SegmentHeader segment;
};

// Nothing if the file is too short to have them.
std::optional<SegmentStart> read_segment_start(const WalFile& file);

// Throws an Error that says why the file names no cluster that can be read.
ClusterIdentity identify(const WalFile& file);

// Tells the folders of one cluster from those of others in the same repository.
class ClusterChoice {
 public:
  // Throws unless exactly one cluster is found, or `system_id` names one.
  ClusterChoice(const Listings& listings, std::optional<std::uint64_t> system_id);

  const ClusterIdentity& identity() const { return identity_; }
  Listings select(const Listings& listings);

 private:
  void survey(const Listings& listings);
  [[noreturn]] void ask_which(const std::string& cause) const;

  std::optional<std::uint64_t> wanted_;
  ClusterIdentity identity_;
  std::map<std::string, ClusterIdentity, std::less<>> homes_;
  std::optional<Error> obstacle_;
};

}  // namespace walsift
