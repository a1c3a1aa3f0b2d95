#include "storage/archive/store_tree.h"

#include <algorithm>
#include <utility>

#include "base/thread_pool.h"

namespace walsift {
namespace {

constexpr unsigned kListingsAtOnce = 16;
constexpr std::size_t kMaxKeyLength = 1024;  // as in S3
constexpr std::size_t kGroupDigits = 16;

std::string_view folder_name(std::string_view key) { return base_name(key.substr(0, key.size() - 1)); }

bool is_group_folder(std::string_view key) {
  return folder_name(key).size() == kGroupDigits && is_hexadecimal(folder_name(key));
}

}  // namespace

StoreTree::StoreTree(Store store, std::string root, StreamFilter decrypt)
    : store_(std::move(store)), root_(std::move(root)), decrypt_(std::move(decrypt)) {
  walk_anew();
}

StoreTree::Folder StoreTree::scan(const std::string& key, const std::string& after) const {
  FolderContent content = store_->list(key, after);
  auto listing = std::make_shared<Listing>(Listing{.folder = store_->path(key),
                                                   .is_pg_wal = has_pg_wal_name(store_->path(key)),
                                                   .store = store_,
                                                   .decrypt = decrypt_});
  bool is_data_directory = false;
  for (const ObjectInfo& object : content.objects) {
    listing->add(base_name(object.key), object.version);
    is_data_directory |= base_name(object.key) == "PG_VERSION";
  }
  std::erase_if(content.folders, [&](const std::string& child) {
    return child.size() > kMaxKeyLength || is_skipped_folder(folder_name(child)) ||
           (is_data_directory && !has_pg_wal_name(child));
  });
  return {std::move(listing), std::move(content.folders)};
}

void StoreTree::walk(std::vector<std::string> keys) {
  while (!keys.empty()) {
    ThreadPool pool(static_cast<unsigned>(std::min<std::size_t>(keys.size(), kListingsAtOnce)));
    OrderedJobs<Folder> jobs(pool);
    for (const std::string& key : keys) jobs.submit([this, key] { return scan(key, {}); });
    for (const std::string& key : std::exchange(keys, {})) {
      const Folder& folder = folders_[key] = jobs.take();
      keys.insert(keys.end(), folder.children.begin(), folder.children.end());
      changed_ |= !folder.listing->entries.empty();
    }
  }
}

void StoreTree::walk_anew() {
  const Listings before = listings();
  const bool had_changed = changed_;
  folders_.clear();
  walk({root_});
  const auto texts = [](const auto& listing) -> const std::string& { return listing->texts; };
  changed_ = had_changed || !std::ranges::equal(before, listings(), {}, texts, texts);
  last_by_home_.clear();
  walks_.postpone();
}

// Replaces what is known of the keys that follow `after`.
void StoreTree::relist(const std::string& key, const std::string& after) {
  const Folder tail = scan(key, after);
  Folder& folder = folders_.at(key);
  const std::shared_ptr<const Listing> old = folder.listing;
  const auto kept_end = std::ranges::partition_point(old->entries, [&](const Listing::Entry& entry) {
    return key + std::string(old->name_of(entry)) <= after;
  });
  const std::size_t kept_text = kept_end == old->entries.end() ? old->texts.size() : kept_end->text_offset;
  if (std::string_view(old->texts).substr(kept_text) != tail.listing->texts) {
    auto listing = std::make_shared<Listing>(*old);
    listing->entries.resize(static_cast<std::size_t>(kept_end - old->entries.begin()));
    listing->texts.resize(kept_text);
    for (const Listing::Entry& entry : tail.listing->entries) {
      listing->add(tail.listing->name_of(entry), tail.listing->version_of(entry));
    }
    pruned_ |= listing->entries.size() < old->entries.size();
    changed_ = true;
    folder.listing = std::move(listing);
  }
  std::vector<std::string> added;
  std::ranges::set_difference(tail.children, folder.children, std::back_inserter(added));
  folder.children.insert(folder.children.end(), added.begin(), added.end());
  std::ranges::sort(folder.children);
  walk(std::move(added));
}

// All that can follow a segment sorts after it: later ones, and the histories and segments of later
// timelines. Archivers that run in parallel store a few out of order, so the listing begins up to 16 segments
// earlier.
void StoreTree::poll(const std::string& home, SegmentName from) {
  std::string stem = from.text();
  stem.pop_back();
  std::vector<std::string> groups = folders_.at(home).children;
  std::erase_if(groups, [](const std::string& child) { return !is_group_folder(child); });
  const std::string after = home + (groups.empty() ? stem : stem.substr(0, kGroupDigits));
  relist(home, after);
  for (const std::string& group : groups) {
    if (group > after) relist(group, group + stem);
  }
}

// After pg_upgrade, or at midnight in a layout by days, the WAL goes on in a folder beside the old one.
void StoreTree::look_above(const std::string& home) {
  for (std::string key = home; key.size() > root_.size();) {
    key.resize(key.size() - folder_name(key).size() - 1);
    relist(key, {});
  }
}

// By the key of the home.
std::map<std::string, SegmentName> StoreTree::last_segments(const std::set<std::string>& homes) const {
  std::map<std::string, SegmentName> lasts;
  for (const auto& [key, folder] : folders_) {
    const std::string home(folder.listing->home());
    if (!homes.contains(home)) continue;
    // The root may itself be a folder of 16 digits.
    const std::string home_key = key == root_ ? key : home.substr(store_->path().size());
    for (const Listing::Entry& entry : folder.listing->entries) {
      if (entry.name.is_segment()) lasts[home_key] = std::max(lasts[home_key], entry.name.segment);
    }
  }
  return lasts;
}

bool StoreTree::refresh(const std::set<std::string>& homes, std::optional<SegmentName> awaited) {
  if (std::exchange(awaited_, awaited) == awaited && !polls_.is_due()) return false;
  if (std::exchange(changed_, false) || last_by_home_.empty()) last_by_home_ = last_segments(homes);
  SegmentName from;
  for (const auto& [home, last] : last_by_home_) from = std::max(from, last);
  from = std::min(from, awaited.value_or(from));

  const bool looks = looks_.is_due();
  for (const auto& [home, last] : last_by_home_) {
    if (last < from) continue;
    poll(home, from);
    if (looks) look_above(home);
  }
  if (looks && last_by_home_.empty()) relist(root_, {});
  if (looks) looks_.postpone();
  if (std::exchange(pruned_, false) || walks_.is_due()) walk_anew();

  if (changed_) {
    polls_.reset();
    looks_.reset();
  } else {
    polls_.postpone();
  }
  return changed_;
}

Listings StoreTree::listings() const {
  Listings all;
  for (const auto& [key, folder] : folders_) {
    if (!folder.listing->entries.empty()) all.push_back(folder.listing);
  }
  return all;
}

}  // namespace walsift
