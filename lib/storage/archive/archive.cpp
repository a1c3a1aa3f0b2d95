#include "storage/archive/archive.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/human.h"
#include "base/option_names.h"
#include "storage/archive/file_index.h"
#include "storage/archive/remote_archive.h"
#include "storage/archive/unpacked_segments.h"
#include "storage/archive/wal_places.h"
#include "storage/cache/segment_cache.h"

namespace walsift {
namespace {

// With a restore command, the bare name of a segment that is no file here tells where to look for them.
bool is_remote_name(const ArchiveOptions& options, const std::string& path) {
  return !options.restore_command.empty() && SegmentName::parse(path) && ::access(path.c_str(), F_OK) != 0;
}

std::vector<std::string> listable_paths(const ArchiveOptions& options) {
  std::vector<std::string> paths = options.paths;
  std::erase_if(paths, [&](const std::string& path) { return is_remote_name(options, path); });
  return paths;
}

std::vector<SegmentName> remote_names(const ArchiveOptions& options) {
  std::vector<SegmentName> names;
  for (const std::string& path : options.paths) {
    if (is_remote_name(options, path)) names.push_back(SegmentName::parse(path).value_or(SegmentName{}));
  }
  return names;
}

}  // namespace

struct Archive::State {
  explicit State(const ArchiveOptions& options)
      : cache(options.cache_folder),
        patience(options.patience),
        places(listable_paths(options), options.key_file, patience),
        remote(options.restore_command.empty()
                   ? nullptr
                   : std::make_unique<RemoteArchive>(options.restore_command, patience)),
        first_found(remote && !has_segments(places.listings())
                        ? remote->find_anchor(remote_names(options), options.near)
                        : places.listings()),
        cluster(first_found),
        cluster_was_named(options.system_id.has_value()) {
    if (cluster.identity().major == nullptr) {
      throw Error(options.paths.size() == 1 ? fmt::format("\"{}\" holds no WAL segment", options.paths[0])
                                            : "none of the paths holds a WAL segment",
                  "Name a WAL archive, a data directory, a tar file, or files named like "
                  "000000010000000000000001.");
    }
    const bool has_listed = has_segments(places.listings());
    if (has_listed) cluster.choose(first_found, options.system_id, options.hints, options.near);
    if (remote) remote->discover(cluster.select(first_found), segment_size(), options.near);
    if (!has_listed) {
      cluster.survey(all_listings());
      cluster.choose(all_listings(), options.system_id, options.hints, options.near);
    }
    first_found.clear();
    rebuild();
    const auto has_segment = [&](Timeline timeline) {
      return current->first_from({.timeline = timeline}).has_value();
    };
    if (std::ranges::none_of(current->timelines(), has_segment)) {
      throw Error(fmt::format("no file has a name that a segment of {} can have", size_text(segment_size())),
                  "Give the files the names that the server gave them.");
    }
  }

  Listings all_listings() const {
    Listings listings = places.listings();
    if (remote) listings.push_back(remote->listing());
    return listings;
  }

  void rebuild() {
    auto fresh = std::make_shared<const FileIndex>(cluster.select(all_listings()), segment_size());
    const std::lock_guard lock(mutex);
    current = std::move(fresh);
    ++listing;
    clusters = cluster.clusters();
    foreign_histories = cluster.foreign_histories();
  }

  std::uint32_t segment_size() const { return cluster.identity().segment_size; }
  SegmentName name(Timeline timeline, Lsn lsn) const {
    return SegmentName::holding(timeline, lsn, segment_size());
  }

  std::set<std::string> own_homes() const {
    const std::lock_guard lock(mutex);
    const auto own = std::ranges::find(clusters, cluster.identity(), &ArchivedCluster::identity);
    return own == clusters.end() ? std::set<std::string>() : own->folders;
  }

  SegmentCache cache;
  Patience patience;
  UnpackedSegments unpacked;
  WalPlaces places;
  std::unique_ptr<RemoteArchive> remote;
  Listings first_found;
  ClusterChoice cluster;
  bool cluster_was_named;
  mutable std::mutex mutex;
  std::shared_ptr<const FileIndex> current;
  std::uint64_t listing = 0;
  std::vector<ArchivedCluster> clusters;
  std::set<Timeline> foreign_histories;
};

// What is one run's own.
struct Archive::View {
  View(const State& state, Patience its_patience, bool is_leader)
      : patience(std::move(its_patience)), leads(is_leader) {
    catch_up(state);
  }

  bool catch_up(const State& state) {
    const std::scoped_lock lock(mutex, state.mutex);
    current = state.current;
    return std::exchange(listing, state.listing) != state.listing;
  }

  std::shared_ptr<const FileIndex> index() const {
    const std::lock_guard lock(mutex);
    return current;
  }

  Patience patience;
  AwaitedSegment awaited{patience};
  const bool leads;
  mutable std::mutex mutex;
  std::shared_ptr<const FileIndex> current;
  std::uint64_t listing = 0;
};

Archive::Archive(const ArchiveOptions& options)
    : state_(std::make_shared<State>(options)),
      view_(std::make_unique<View>(*state_, options.patience, true)) {}

Archive::Archive(const Archive& leader, const std::atomic<bool>& stop)
    : state_(leader.state_), view_(std::make_unique<View>(*state_, leader.patience(), false)) {
  view_->patience.stop = &stop;
}

Archive::~Archive() = default;

const ClusterIdentity& Archive::identity() const { return state_->cluster.identity(); }

std::vector<ArchivedCluster> Archive::clusters() const {
  const std::lock_guard lock(state_->mutex);
  return state_->clusters;
}

std::set<Timeline> Archive::foreign_histories() const {
  const std::lock_guard lock(state_->mutex);
  return state_->foreign_histories;
}

std::optional<Error> Archive::succession() const {
  for (const ArchivedCluster& own : clusters()) {
    if (own.identity != identity() || !own.successor || state_->cluster_was_named) continue;
    return Error(fmt::format("the WAL of {} is read to its end, and the archive goes on with {}",
                             cluster_name(own.identity), cluster_name(*own.successor)),
                 worded("After pg_upgrade, start again from a snapshot or backup of the new cluster. If "
                        "the old one still runs, pass <system-id> {}.",
                        own.identity.system_id));
  }
  return std::nullopt;
}

const std::vector<std::shared_ptr<Repository>>& Archive::repositories() const {
  return state_->places.repositories();
}

std::vector<Timeline> Archive::timelines() const { return view_->index()->timelines(); }

std::optional<History> Archive::history(Timeline timeline) const {
  std::optional<History> found;
  std::optional<Error> failure;
  const std::vector<WalFile> files = view_->index()->history_files(timeline);
  for (const WalFile& file : files) {
    std::optional<History> copy;
    try {
      copy = parse_history(timeline, file.read_small(kMaxHistorySize));
    } catch (const Interruption&) {
      throw;
    } catch (Error& error) {
      error.locate(fmt::format("\"{}\"", file.extent.path));
      failure = error;
      continue;
    }
    if (found && found->lineage.branches != copy->lineage.branches) {
      throw Error(fmt::format("\"{}\" and \"{}\" tell different histories of timeline {}",
                              files.front().extent.path, file.extent.path, timeline),
                  "Two servers took the same timeline number. Read their archives apart.");
    }
    found = std::move(copy);
  }
  if (!found && failure) throw Error(*failure);
  return found;
}

Lineage Archive::lineage(std::optional<Timeline> timeline) const {
  const std::vector<Timeline> known = timelines();
  if (known.empty()) throw Error("the archive no longer holds any WAL");
  const Timeline tip = timeline.value_or(known.back());
  if (auto found = history(tip)) return std::move(found->lineage);
  for (const Timeline later : known) {
    if (later <= tip) continue;
    // A descendant's history tells that of its ancestors too.
    Lineage path;
    try {
      path = history(later).value_or(History{}).lineage;
    } catch (const Interruption&) {
      throw;
    } catch (const Error&) {
      continue;  // It may be no descendant at all.
    }
    const auto own = std::ranges::find(path.branches, tip, &Lineage::Branch::timeline);
    if (own == path.branches.end()) continue;
    path.branches.erase(own + 1, path.branches.end());
    return path;
  }
  if (!std::ranges::binary_search(known, tip)) {
    throw Error(fmt::format("the archive has no timeline {}", tip),
                "`walsift timelines` lists those it has.");
  }
  if (!timeline && known.size() > 1) {
    throw Error(
        fmt::format("{} is missing, so it is unknown where timeline {} leaves the earlier ones",
                    history_file_name(tip), tip),
        worded("Copy it from the pg_wal folder of a server on that timeline, or read one timeline alone "
               "with <timeline>."));
  }
  return Lineage::only(tip);
}

std::optional<Lsn> Archive::next_segment(const Lineage& lineage, Lsn lsn) const {
  const std::uint32_t size = identity().segment_size;
  if (lsn > round_down(kMaxLsn, size)) return std::nullopt;
  const auto files = view_->index();
  for (std::size_t i = 0; i < lineage.branches.size(); ++i) {
    const auto& [timeline, begin] = lineage.branches[i];
    const auto found = files->first_from(state_->name(timeline, std::max(round_up(lsn, size), begin)));
    if (found && found->begin(size) < lineage.end_of_branch(i)) return found->begin(size);
  }
  return std::nullopt;
}

std::optional<Lsn> Archive::previous_segment(const Lineage& lineage, Lsn lsn) const {
  const auto files = view_->index();
  std::optional<Lsn> best;
  for (std::size_t i = 0; i < lineage.branches.size(); ++i) {
    const auto& [timeline, begin] = lineage.branches[i];
    const Lsn end = std::min(lsn, lineage.end_of_branch(i));
    if (end.value == 0) continue;
    const auto found = files->last_until(state_->name(timeline, Lsn{end.value - 1}));
    if (found && *found >= state_->name(timeline, begin)) {
      best = std::max(best.value_or(Lsn{}), found->begin(state_->segment_size()));
    }
  }
  return best;
}

Lsn Archive::begin(const Lineage& lineage) const {
  if (const auto first = next_segment(lineage, Lsn{})) return *first;
  throw Error(fmt::format("the archive has no segment on the way to timeline {}", lineage.tip()),
              worded("Choose another with <timeline>; `walsift timelines` lists them."));
}

Lsn Archive::end(const Lineage& lineage) const {
  Lsn last = previous_segment(lineage, kMaxLsn).value_or(begin(lineage));
  while (is_unwritten(lineage, last)) {
    const auto earlier = previous_segment(lineage, last);
    if (!earlier) break;
    last = *earlier;
  }
  return last + identity().segment_size;
}

Lsn Archive::unbroken_since(const Lineage& lineage, Lsn lsn) const {
  const std::uint32_t size = identity().segment_size;
  Lsn since = round_down(lsn, size);
  while (since.value >= size && previous_segment(lineage, since) == Lsn{since.value - size}) {
    // A parent timeline's file stands in for a segment only up to the fork.
    const Lsn previous{since.value - size};
    const bool forks = lineage.branch_at(previous) != lineage.branch_at(Lsn{since.value - 1});
    if (forks && find_segment(lineage, previous).limit < since) break;
    since = previous;
  }
  return since;
}

std::string Archive::segment_name(const Lineage& lineage, Lsn lsn) const {
  const Lsn last_byte{lsn.value | (identity().segment_size - 1)};
  return state_->name(lineage.timeline_at(last_byte), lsn).text();
}

SegmentFiles Archive::find_segment(const Lineage& lineage, Lsn lsn) const {
  const Lsn first_byte = round_down(lsn, identity().segment_size);
  const auto files = view_->index();
  // A new timeline's first segment repeats its parent's up to the fork.
  for (std::size_t i = lineage.branch_at(first_byte + (identity().segment_size - 1));; --i) {
    auto copies = files->segment_files(state_->name(lineage.branches[i].timeline, lsn));
    if (!copies.empty()) return {std::move(copies), lineage.end_of_branch(i)};
    if (lineage.branches[i].begin <= first_byte) return {};
  }
}

bool Archive::is_unwritten(const Lineage& lineage, Lsn lsn) const {
  const Lsn first_byte = round_down(lsn, identity().segment_size);
  return std::ranges::all_of(find_segment(lineage, lsn).copies,
                             [&](const WalFile& file) { return is_unwritten_file(file, first_byte); });
}

std::vector<WalFile> Archive::backup_history_files() const { return view_->index()->backup_history_files(); }

bool Archive::refresh() {
  view_->awaited.tell();
  if (!view_->leads) return view_->catch_up(*state_);
  const bool fetched = state_->remote && state_->remote->refresh(view_->awaited.name());
  if (!state_->places.refresh(state_->own_homes(), view_->awaited.name()) && !fetched) return false;
  state_->rebuild();
  return view_->catch_up(*state_);
}

std::uint64_t Archive::listing() const {
  const std::lock_guard lock(view_->mutex);
  return view_->listing;
}

std::optional<FileExtent> Archive::unpacked(const WalFile& file) const {
  return view_->leads ? std::nullopt : state_->unpacked.find(file, identity().segment_size);
}

const Patience& Archive::patience() const { return view_->patience; }

AwaitedSegment& Archive::awaited() const { return view_->awaited; }

SegmentCache& Archive::cache() const { return state_->cache; }

}  // namespace walsift
