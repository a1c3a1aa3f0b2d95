#include "storage/archive/clusters.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/option_names.h"

namespace walsift {
namespace {

std::optional<std::string> home_of(const Listing& listing) {
  return listing.is_inferred ? std::nullopt : std::optional<std::string>(listing.home());
}

// pgBackRest gives each cluster of a stanza a folder of its own, as in archive/main/17-2/.
std::string_view stanza_of(std::string_view folder) {
  const std::string_view last = base_name(folder.substr(0, folder.size() - 1));
  const bool is_numbered = last.size() > 3 && last[2] == '-' && std::ranges::count(last, '-') == 1 &&
                           last.find_first_not_of("0123456789-") == std::string_view::npos;
  return is_numbered ? folder.substr(0, folder.size() - last.size() - 1) : folder;
}

bool archive_to_one_place(const ArchivedCluster& a, const ArchivedCluster& b) {
  return std::ranges::find_first_of(a.folders, b.folders, {}, stanza_of, stanza_of) != a.folders.end();
}

}  // namespace

std::string cluster_name(const ClusterIdentity& identity) {
  return fmt::format("system {} (PostgreSQL {})", identity.system_id, identity.major->number);
}

ClusterChoice::ClusterChoice(const Listings& listings) {
  survey(listings);
  if (const std::vector<ArchivedCluster> found = clusters(); !found.empty()) {
    identity_ = found.back().identity;
  } else if (obstacle_) {
    identify_without_headers(listings);
  }
}

void ClusterChoice::identify_without_headers(const Listings& listings) {
  constexpr std::size_t kMaxTries = 8;
  std::size_t tries = 0;
  for (const auto& listing : listings) {
    for (const Listing::Entry& entry : listing->entries) {
      if (identity_.major != nullptr || !entry.name.is_segment() || ++tries > kMaxTries) continue;
      identity_ = identify_headless(listing->file(entry)).value_or(ClusterIdentity{});
    }
  }
  if (identity_.major == nullptr && obstacle_) throw Error(*obstacle_);
}

void ClusterChoice::survey(const Listings& listings, std::optional<std::uint64_t> favoured) {
  std::map<Home, Listings> by_home;
  for (const auto& listing : listings) by_home[home_of(*listing)].push_back(listing);
  for (const auto& [home, own] : by_home) {
    FolderSurvey& folder = homes_[home];
    folder.update(own, favoured);
    if (!obstacle_) obstacle_ = folder.obstacle();
  }
}

std::vector<ArchivedCluster> ClusterChoice::clusters() const {
  std::vector<ArchivedCluster> all;
  for (const auto& [home, folder] : std::views::reverse(homes_)) {
    if (!home && !all.empty()) break;  // A restore command only adds to the local files.
    for (const FolderSurvey::Tenant& tenant : folder.tenants()) {
      auto cluster = std::ranges::find(all, tenant.identity, &ArchivedCluster::identity);
      if (cluster == all.end()) cluster = all.insert(cluster, {tenant.identity, tenant.begin, tenant.end});
      cluster->begin = std::min(cluster->begin, tenant.begin);
      cluster->end = std::max(cluster->end, tenant.end);
      cluster->folders.insert(home.value_or(""));
    }
  }
  // A system identifier begins with the time of initdb.
  std::ranges::sort(all, {}, [](const ArchivedCluster& cluster) {
    return std::pair(cluster.identity.major->number, cluster.identity.system_id);
  });
  for (auto cluster = all.begin(); cluster != all.end(); ++cluster) {
    const auto next = std::find_if(cluster + 1, all.end(), [&](const ArchivedCluster& later) {
      return archive_to_one_place(*cluster, later);
    });
    if (next != all.end()) cluster->successor = next->identity;
  }
  return all;
}

std::optional<ArchivedCluster> ClusterChoice::find(std::uint64_t system_id) const {
  for (ArchivedCluster& cluster : clusters()) {
    if (cluster.identity.system_id == system_id) return std::move(cluster);
  }
  return std::nullopt;
}

void ClusterChoice::choose(const Listings& listings, std::optional<std::uint64_t> system_id,
                           const ClusterHints& hints, std::optional<Lsn> near) {
  const std::size_t count = clusters().size();
  const bool is_mixed = std::ranges::any_of(homes_, [](const auto& home) { return home.second.is_mixed(); });
  std::optional<std::uint64_t> wanted = system_id;
  if (!wanted && hints.source && (count != 1 || is_mixed)) wanted = hints.source();
  if (count == 0) {
    if (wanted && obstacle_) throw Error(*obstacle_);
    return;
  }
  if (!wanted) return choose_newest(hints, near);

  if (!find(*wanted)) survey(listings, wanted);
  const std::optional<ArchivedCluster> found = find(*wanted);
  if (!found && system_id) ask_which(fmt::format("the archive holds no WAL of system {}, only of:", *wanted));
  if (!found) return choose_newest(hints, near);  // The source will be refused by name.
  identity_ = found->identity;
  if (found->successor && !system_id && hints.on_note) {
    hints.on_note(
        fmt::format("this reads {}. The archive goes on with {}, which needs a snapshot or backup of "
                    "its own",
                    cluster_name(identity_), cluster_name(*found->successor)));
  }
}

void ClusterChoice::choose_newest(const ClusterHints& hints, std::optional<Lsn> near) {
  const std::vector<ArchivedCluster> all = clusters();
  identity_ = all.back().identity;
  if (hints.any || all.size() == 1) return;
  if (std::ranges::count_if(all, [](const ArchivedCluster& cluster) { return !cluster.successor; }) > 1)
    ask_which("the archive holds several clusters:");
  for (const ArchivedCluster& cluster : all) {
    if (near && *near >= cluster.begin && *near < cluster.end) identity_ = cluster.identity;
  }
  std::string note = "this reads " + cluster_name(identity_);
  for (const ArchivedCluster& other : all) {
    if (other.identity == identity_) continue;
    note += worded("; <system-id> {} reads the archive's WAL of PostgreSQL {}", other.identity.system_id,
                   other.identity.major->number);
  }
  if (hints.on_note) hints.on_note(note);
}

std::shared_ptr<const Listing> ClusterChoice::own_part(const Listing& listing, const FolderSurvey& survey) {
  auto own = std::make_shared<Listing>(listing);
  own->entries.clear();
  own->extents.clear();
  for (std::size_t i = 0; i < listing.entries.size(); ++i) {
    const Listing::Entry& entry = listing.entries[i];
    if (survey.belongs_to(identity_, listing, entry)) {
      own->entries.push_back(entry);
      if (!listing.extents.empty()) own->extents.push_back(listing.extents[i]);
    } else if (entry.name.kind == FileKind::kHistory) {
      foreign_histories_.insert(entry.name.segment.timeline);
    }
  }
  return own;
}

Listings ClusterChoice::select(const Listings& listings) {
  survey(listings);
  foreign_histories_.clear();
  Listings own;
  for (const auto& listing : listings) {
    const FolderSurvey& folder = homes_[home_of(*listing)];
    const auto& tenants = folder.tenants();
    const bool is_tenant =
        std::ranges::find(tenants, identity_, &FolderSurvey::Tenant::identity) != tenants.end();
    if (is_tenant && tenants.size() > 1) {
      own.push_back(own_part(*listing, folder));
    } else if (is_tenant || tenants.empty() || listing->is_inferred) {
      own.push_back(listing);
    }
  }
  return own;
}

void ClusterChoice::ask_which(const std::string& cause) const {
  std::string text = cause;
  for (const ArchivedCluster& cluster : clusters()) {
    for (const std::string& folder : cluster.folders) {
      text += fmt::format("{} {} in \"{}\"", text == cause ? "" : ";", cluster_name(cluster.identity),
                          folder.empty() ? "./" : folder);
    }
  }
  throw Error(text, worded("Name the folder of the one you mean, or choose it with <system-id>."));
}

}  // namespace walsift
