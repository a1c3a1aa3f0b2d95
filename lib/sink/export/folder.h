// The layout of an export's folder.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/file.h"
#include "sink/export/entry.h"

namespace walsift {

// The paths of an export, and what its writer and its readers both do with them.
//   manifest.json         the state at some checkpoint
//   manifest.journal      the checkpoints since, one to a line
//   TABLE/N.EXTENSION     batches
//   .recent/N-MERGED      batches that may still be merged, or lately were
//   .walsift/staging/N    batches that no checkpoint lists yet, or that one has only just listed
//                         (draft-N while they still grow)
//   .walsift/state-N      the decoder's state at checkpoint N
//   .walsift/pruned       the entry up to which batches may have been deleted
//   .walsift/loaded       the entry that a loader has last got to
//   .walsift/merges       the merged batches that are being published, as a line of the journal
//   .walsift/chains       the chains of the batches that were merged away
class Folder {
 public:
  explicit Folder(std::string path);

  const std::string& path() const { return path_; }
  std::string manifest() const { return path_ + "/manifest.json"; }
  std::string journal() const { return path_ + "/manifest.journal"; }
  std::string internal(std::string_view name = {}) const { return path_ + "/.walsift/" + std::string(name); }
  std::string staging() const { return internal("staging"); }
  std::string staged(std::uint64_t number) const { return staging() + "/" + std::to_string(number); }
  std::string staged(const Entry& entry) const;
  std::string recent() const { return path_ + "/.recent"; }
  std::string merges() const { return internal("merges"); }
  std::string draft(std::uint64_t count) const { return staging() + "/draft-" + std::to_string(count); }
  std::string place_of(const Entry& batch) const {
    return batch.is_recent() ? recent() : path_ + "/" + batch.folder;
  }
  std::string batch(const Entry& entry) const {
    return place_of(entry) + "/" + (entry.is_recent() ? entry.batch()->recent : entry.batch()->name);
  }
  // Its table's folder may have got a recent batch since the entry was read, or a merged one of its name.
  std::string find_batch(const Entry& entry) const;

  // Moves listed batches to their places, unless someone else has.
  void publish(std::span<const Entry> batches) const;

  std::uint64_t pruned() const;
  void set_pruned(std::uint64_t number) const;

  // Only a hint for merging, so a loader that cannot leave it goes on.
  std::uint64_t loaded() const;
  void set_loaded(std::uint64_t number) const;

  // Held until the file is closed or the process ends. Nothing if another process holds it.
  static std::optional<File> lock(const std::string& path);

 private:
  std::string path_;
};

// It reports the writes that have failed since `within` was opened.
void sync_file_system(const File& within);

bool path_exists(const std::string& path);
void make_folder(const std::string& path);  // private to the user; it may exist
void remove_file(const std::string& path);  // it may be gone

}  // namespace walsift
