#include "storage/archive/folder_survey.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "storage/archive/lineage.h"

namespace walsift {
namespace {

// Where a segment lies, whatever its timeline.
std::pair<std::uint32_t, std::uint32_t> place_of(SegmentName name) { return {name.high, name.index}; }

bool begins_a_history(const WalFile& file) {
  try {
    return opens_history(file);
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

const FolderSurvey::Sighting& FolderSurvey::look_at(const Candidate& file) {
  const WalFile wal_file = file.file();
  const auto [known, is_new] = seen_.try_emplace(wal_file.extent.path);
  Sighting& sighting = known->second;
  if (!is_new) return sighting;
  const auto before = seen_before_.find(wal_file.extent.path);
  if (before != seen_before_.end() && before->second.identity) return sighting = before->second;
  try {
    sighting.identity = identify(wal_file);
  } catch (const MissingFileError&) {
    sighting.is_absent = true;
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    if (!obstacle_) obstacle_ = error;
  }
  return sighting;
}

// A new cluster begins on timeline 1, so its files end that timeline even if an old one has later timelines.
std::optional<ClusterIdentity> FolderSurvey::common_to_the_ends(Candidates files) {
  const auto [first, last] = std::ranges::minmax(files, {}, &Candidate::name);
  const Candidate last_of_oldest =
      std::ranges::max(files, {}, [oldest = first.name()](const Candidate& file) {
        return std::pair(file.name().timeline == oldest.timeline, file.name());
      });
  const Candidate furthest =
      std::ranges::max(files, {}, [](const Candidate& file) { return place_of(file.name()); });
  const std::optional<ClusterIdentity> identity = look_at(first).identity;
  for (const Candidate& end : {last, last_of_oldest, furthest}) {
    if (look_at(end).identity != identity) return std::nullopt;
  }
  return identity;
}

// Files belong to a cluster that many of them name, so that one intruder cannot claim them.
// A sample decides: both ends, the middle, and more only while those disagree or are unreadable.
std::optional<ClusterIdentity> FolderSurvey::poll(Candidates files, const std::set<std::uint64_t>& favoured) {
  constexpr std::size_t kSteps = 64, kClearLead = 3;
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
    if (const auto identity = look_at(files[index]).identity) votes.push_back(*identity);
    if (votes.size() == kClearLead && count(votes[0]) == kClearLead) break;
  }
  if (votes.empty()) return std::nullopt;
  is_mixed_ |= count(votes[0]) < votes.size();
  // A cluster that was made anew may have written over most files of the one before it, so of two that each
  // have a real share the older is the owner. A system identifier begins with the time of initdb.
  return std::ranges::max(votes, {}, [&](const ClusterIdentity& identity) {
    const bool has_share = count(identity) > 1 && count(identity) * 5 >= votes.size();
    return std::tuple(favoured.contains(identity.system_id), has_share, ~identity.system_id);
  });
}

void FolderSurvey::settle(const std::optional<ClusterIdentity>& owner, Candidates files) {
  if (!owner) return;
  const auto [first, last] =
      std::ranges::minmax(files, {}, [](const Candidate& file) { return place_of(file.name()); });
  const std::uint32_t size = owner->segment_size;
  tenants_.push_back({*owner, first.name().begin(size), last.name().begin(size) + size});
}

// Tries at doubling distances, so that a long stretch of unreadable files costs little. Null if none is
// found.
const FolderSurvey::Candidate* FolderSurvey::readable_near(const Candidate* from, Candidates among) {
  const auto start = static_cast<std::size_t>(from - among.data());
  for (std::size_t distance = 0; distance < 2 * among.size();
       distance = std::max<std::size_t>(1, 2 * distance)) {
    for (const std::size_t index :
         {std::min(start + distance, among.size() - 1), start - std::min(start, distance)}) {
      if (look_at(among[index]).identity) return &among[index];
    }
  }
  return nullptr;
}

// Both are readable, and the last of `runs` ends with `low`. Afterwards it ends with `high`.
void FolderSurvey::bisect(const Candidate* low, const Candidate* high, std::vector<Run>& runs) {
  const ClusterIdentity identity = look_at(*high).identity.value_or(ClusterIdentity{});
  if (identity == runs.back().identity) {
    runs.back().last = high->name();
    runs.back().files = {runs.back().files.data(), high + 1};
  } else if (const Candidate* middle = readable_near(low + 1 + (high - low - 1) / 2, {low + 1, high})) {
    bisect(low, middle, runs);
    bisect(middle, high, runs);
  } else {
    runs.push_back({identity, high->name(), high->name(), {high, 1}});
  }
}

void FolderSurvey::add_runs(Candidates timeline) {
  const Candidate* const first = readable_near(&timeline.front(), timeline);
  if (first == nullptr) return;
  const Candidates rest{first, timeline.data() + timeline.size()};
  runs_.push_back(
      {look_at(*first).identity.value_or(ClusterIdentity{}), first->name(), first->name(), {first, 1}});
  bisect(first, readable_near(&rest.back(), rest), runs_);
}

// Whether `run` is the first of a new tenant. `earlier` is the first run of the tenant before.
bool FolderSurvey::stands_apart(const Run& run, const Run& earlier, Lsn earlier_end) const {
  if (run.begin() > earlier.begin() && begins_a_history(run.files.front().file())) return true;
  if (run.identity.major != earlier.identity.major) {
    return run.begin() > earlier.begin() && std::ranges::none_of(runs_, [&](const Run& other) {
             return other.first.timeline == run.first.timeline && other.first < run.first &&
                    other.end() >= run.begin();
           });
  }
  // A cluster that was made anew begins in names that were pruned from the old one.
  return run.begin() > earlier_end && earlier.identity.system_id > run.identity.system_id;
}

// A damaged file at a run's end must be blamed on that run's cluster.
void FolderSurvey::take_in_unreadable(Run& run, Candidates files) {
  const std::uint32_t size = run.identity.segment_size;
  const auto is_damaged_neighbour = [&](const Candidate& file) {
    const Lsn begin = file.name().begin(size);
    return file.name().timeline == run.first.timeline && begin + size >= run.begin() && begin <= run.end() &&
           !look_at(file).identity && !look_at(file).is_absent;
  };
  const auto first = static_cast<std::size_t>(run.files.data() - files.data());
  for (std::size_t i = first + run.files.size(); i < files.size() && is_damaged_neighbour(files[i]); ++i) {
    run.last = files[i].name();
  }
  for (std::size_t i = first; i > 0 && is_damaged_neighbour(files[i - 1]); --i)
    run.first = files[i - 1].name();
}

void FolderSurvey::divide(Candidates files, const std::set<std::uint64_t>& favoured) {
  for (Candidates rest = files; !rest.empty();) {
    const auto end = std::ranges::upper_bound(rest, rest.front().name().timeline, {},
                                              [](const Candidate& file) { return file.name().timeline; });
    add_runs({rest.begin(), end});
    rest = {end, rest.end()};
  }
  std::ranges::stable_sort(runs_, {}, &Run::begin);

  std::vector<const Run*> openers;
  std::map<std::uint64_t, std::size_t> tenant_of;
  Lsn end;
  for (Run& run : runs_) {
    if (!tenant_of.contains(run.identity.system_id)) {
      if (openers.empty() || stands_apart(run, *openers.back(), end)) openers.push_back(&run);
      tenant_of[run.identity.system_id] = openers.size() - 1;
    }
    run.tenant = tenant_of[run.identity.system_id];
    end = std::max(end, run.end());
  }
  is_mixed_ |= tenant_of.size() > 1;
  if (openers.size() < 2) return settle(poll(files, favoured), files);

  for (std::size_t tenant = 0; tenant < openers.size(); ++tenant) {
    std::vector<Candidate> own;
    for (const Run& run : runs_) {
      if (run.tenant == tenant) own.insert(own.end(), run.files.begin(), run.files.end());
    }
    settle(poll(own, favoured), own);
  }
  for (Run& run : runs_) take_in_unreadable(run, files);
}

void FolderSurvey::update(const Listings& listings, std::optional<std::uint64_t> favoured) {
  std::vector<Candidate> files;
  for (const auto& listing : listings) {
    for (const Listing::Entry& entry : listing->entries) {
      if (entry.name.is_segment()) files.push_back({listing.get(), &entry});
    }
  }
  const bool is_pg_wal = listings.front()->is_pg_wal;
  if (files.empty() || (is_pg_wal && !tenants_.empty() && !favoured)) return;

  std::set<std::uint64_t> preferred;
  if (favoured) {
    preferred.insert(*favoured);
  } else {
    for (const Tenant& tenant : tenants_) preferred.insert(tenant.identity.system_id);
  }
  seen_before_ = std::exchange(seen_, {});
  runs_.clear();
  tenants_.clear();

  const std::optional<ClusterIdentity> common = is_pg_wal ? std::nullopt : common_to_the_ends(files);
  if (common && (preferred.contains(common->system_id) || listings.front()->is_inferred))
    return settle(common, files);
  std::ranges::sort(files, {}, &Candidate::name);
  if (common || is_pg_wal) return settle(poll(files, preferred), files);
  divide(files, preferred);
}

// Between two tenants it is the later one, which may have lost its first segments.
std::size_t FolderSurvey::tenant_at(Lsn lsn) const {
  const auto found = std::ranges::find_if(tenants_, [&](const Tenant& tenant) { return lsn < tenant.end; });
  return std::min(static_cast<std::size_t>(found - tenants_.begin()), tenants_.size() - 1);
}

// A history file names no cluster. The timeline's segments tell, or else the place of its fork.
bool FolderSurvey::owns_history(const ClusterIdentity& tenant, const WalFile& file) const {
  const Timeline timeline = file.name.segment.timeline;
  std::set<std::size_t> owners;
  for (const Run& run : runs_) {
    if (run.first.timeline == timeline) owners.insert(run.tenant);
  }
  if (owners.size() != 1) {
    try {
      const History history = parse_history(timeline, file.read_small(kMaxHistorySize));
      const Lsn fork = history.lineage.branches.back().begin;
      const auto later = std::ranges::upper_bound(tenants_, fork, {}, &Tenant::begin);
      return (later == tenants_.begin() ? later : std::prev(later))->identity == tenant;
    } catch (const Interruption&) {
      throw;
    } catch (const Error&) {
      if (owners.empty()) return true;  // Whoever asks for that timeline is told what is wrong.
    }
  }
  return std::ranges::any_of(owners, [&](std::size_t owner) { return tenants_[owner].identity == tenant; });
}

bool FolderSurvey::belongs_to(const ClusterIdentity& tenant, const Listing& listing,
                              const Listing::Entry& entry) const {
  if (entry.name.kind == FileKind::kHistory) return owns_history(tenant, listing.file(entry));
  const SegmentName name = entry.name.segment;
  for (const Run& run : runs_) {
    if (run.first <= name && name <= run.last) return tenants_[run.tenant].identity == tenant;
  }
  // A restore command's list goes on through the hole between two clusters.
  return !listing.is_inferred && tenants_[tenant_at(name.begin(tenant.segment_size))].identity == tenant;
}

}  // namespace walsift
