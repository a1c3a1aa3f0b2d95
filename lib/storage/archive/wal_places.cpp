#include "storage/archive/wal_places.h"

#include "storage/location.h"
#include "storage/repository/repository.h"

namespace walsift {

WalPlaces::WalPlaces(const std::vector<std::string>& paths, const std::string& key_file,
                     const Patience& patience)
    : patience_(patience) {
  std::vector<std::string> plain;
  std::vector<FolderTree::Root> roots;
  for (const std::string& path : paths) {
    if (const auto repository = open_repository(path, key_file, patience)) {
      repositories_.push_back(repository);
      const Store& store = repository->store();
      for (const auto& [folder, decrypt] : repository->wal_folders()) {
        if (store->is_remote()) {
          remote_.emplace_back(store, folder, decrypt);
        } else {
          roots.push_back({store->path(folder), decrypt});
        }
      }
    } else if (is_store_url(path)) {
      remote_.emplace_back(open_store(path, patience), "", nullptr);
    } else {
      plain.push_back(path);
    }
  }
  local_ = std::make_unique<FolderTree>(plain, std::move(roots));
}

bool WalPlaces::refresh(const std::set<std::string>& homes, std::optional<SegmentName> awaited) {
  bool changed = refresh_local();
  for (StoreTree& tree : remote_) changed |= tree.refresh(homes, awaited);
  return changed;
}

bool WalPlaces::refresh_local() {
  try {
    const bool changed = local_->refresh() || unlistable_.is_raised();
    unlistable_.clear("the archive's folders can be listed again");
    return changed;
  } catch (const Error& error) {
    if (!patience_.follow) throw;
    unlistable_.raise(error.summary() + "; trying again");
    patience_.pause(std::chrono::seconds(1));
    return false;
  }
}

Listings WalPlaces::listings() const {
  Listings all = local_->listings();
  for (const StoreTree& tree : remote_) {
    const Listings more = tree.listings();
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

}  // namespace walsift
