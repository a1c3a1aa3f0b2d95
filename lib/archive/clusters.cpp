#include "archive/clusters.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace walsift {
namespace {

struct Candidate {
  const Listing* listing;
  const Listing::Entry* entry;
};

// A folder belongs to a cluster that many of its files name, so that one intruder cannot claim it.
// A sample decides: both ends, the middle, and more only while those disagree or are unreadable.
std::optional<ClusterIdentity> poll(std::vector<Candidate>& files, std::optional<std::uint64_t> wanted,
                                    std::optional<Error>& obstacle) {
  constexpr std::size_t kSteps = 64, kClearLead = 3;
  std::ranges::sort(files, {}, [](const Candidate& file) { return file.entry->name.segment; });
  std::vector<std::size_t> sample{0};
  for (std::size_t stride = kSteps; stride > 0; stride /= 2) {
    for (std::size_t step = stride; step <= kSteps; step += 2 * stride) {
      const std::size_t index = (files.size() - 1) * step / kSteps;
      if (std::ranges::find(sample, index) == sample.end()) sample.push_back(index);
    }
  }
  std::vector<ClusterIdentity> votes;
  const auto count = [&](const ClusterIdentity& identity) {
    return static_cast<std::size_t>(std::ranges::count(votes, identity));
  };
  for (const std::size_t index : sample) {
    try {
      votes.push_back(identify(files[index].listing->file(*files[index].entry)));
    } catch (const Error& error) {
      if (!obstacle) obstacle = error;
      continue;
    }
    if (votes.size() == kClearLead && count(votes[0]) == kClearLead) break;
  }
  if (votes.empty()) return std::nullopt;
  // A cluster that was made anew may have written over most files of the one before it, so of two that each
  // have a real share the older is the owner. A system identifier begins with the time of initdb.
  return std::ranges::max(votes, {}, [&](const ClusterIdentity& identity) {
    const bool has_share = count(identity) > 1 && count(identity) * 5 >= votes.size();
    return std::tuple(identity.system_id == wanted, has_share, ~identity.system_id);
  });
}

}  // namespace

std::optional<SegmentStart> read_segment_start(const WalFile& file) {
  std::array<std::uint8_t, WalPageHeader::kSize + SegmentHeader::kSize> bytes{};
  if (file.open().read(bytes) < bytes.size()) return std::nullopt;
  return SegmentStart{WalPageHeader::parse(bytes.data()), SegmentHeader::parse(&bytes[WalPageHeader::kSize])};
}

ClusterIdentity identify(const WalFile& file) {
  const std::string& path = file.extent.path;
  const auto start = read_segment_start(file);
  if (!start || start->page.blank()) {
    throw Error(
        fmt::format("\"{}\" holds no WAL: it {}", path, start ? "begins with zeros" : "is too short"));
  }
  const auto& [page, segment] = *start;
  if (!page.has(WalPageHeader::kLong) || !is_segment_size(segment.segment_size)) {
    throw Error(fmt::format("\"{}\" does not begin as a WAL segment does", path),
                "If the archive is encrypted, read it through --restore-command 'COMMAND %f %p'.");
  }
  const Major* const major = find_major_by_magic(page.magic);
  if (major == nullptr) {
    throw Error(place_text(path, page.address),
                fmt::format("page magic {:04X} belongs to no supported major version", page.magic),
                fmt::format("This walsift reads the WAL of PostgreSQL {} to {}.",
                            supported_majors().front().number, supported_majors().back().number));
  }
  if (segment.page_size != kWalPageSize) {
    throw Error(place_text(path, page.address), fmt::format("its WAL pages have {} bytes", segment.page_size),
                "walsift reads the WAL of servers built with the standard 8 kB pages.");
  }
  return {segment.system_id, major, segment.segment_size};
}

ClusterChoice::ClusterChoice(const Listings& listings, std::optional<std::uint64_t> system_id)
    : wanted_(system_id) {
  survey(listings);
  if (homes_.empty() && obstacle_) throw Error(*obstacle_);
  for (const auto& [home, identity] : homes_) {
    if (wanted_ && identity.system_id != *wanted_) continue;
    if (identity_.major != nullptr && identity != identity_) ask_which("the archive holds several clusters:");
    identity_ = identity;
  }
  if (wanted_ && identity_.major == nullptr) {
    ask_which(fmt::format("the archive holds no WAL of system {}, only of:", *wanted_));
  }
}

void ClusterChoice::survey(const Listings& listings) {
  std::map<std::string_view, std::vector<Candidate>> unknown;
  for (const auto& listing : listings) {
    if (homes_.contains(listing->home()) || (listing->restore_command && !homes_.empty())) continue;
    std::vector<Candidate>& files = unknown[listing->home()];
    for (const Listing::Entry& entry : listing->entries) {
      if (entry.name.is_segment()) files.push_back({listing.get(), &entry});
    }
  }
  for (auto& [home, files] : unknown) {
    if (files.empty()) continue;
    if (const auto identity = poll(files, wanted_, obstacle_)) homes_.emplace(home, *identity);
  }
}

Listings ClusterChoice::select(const Listings& listings) {
  survey(listings);
  Listings own = listings;
  std::erase_if(own, [&](const auto& listing) {
    const auto home = homes_.find(listing->home());
    return !listing->restore_command && home != homes_.end() && home->second != identity_;
  });
  return own;
}

void ClusterChoice::ask_which(const std::string& cause) const {
  std::string text = cause;
  for (const auto& [home, identity] : homes_) {
    text += fmt::format("{} system {} (PostgreSQL {}) in \"{}\"", text == cause ? "" : ";",
                        identity.system_id, identity.major->number, home.empty() ? "./" : home);
  }
  throw Error(text, "Name the folder of the one you mean, or choose it with --system-id.");
}

}  // namespace walsift
