// Publishes an export's entries, safely against crashes.
#pragma once

#include "sink/export/file_merger.h"
#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// The one writer of an export's folder. A checkpoint happens when the manifest or its journal lists it:
// batches are synced before that, and become visible after it.
class ManifestWriter {
 public:
  // Makes the folder if need be, and finishes or undoes what a crash left half done.
  explicit ManifestWriter(Folder folder);

  const Folder& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  bool is_new() const { return manifest_.checkpoint == 0; }
  bool is_loading() const { return manifest_.position.loading.has_value(); }
  // Nothing before the first checkpoint, and until an initial load is finished.
  std::optional<ResumePoint> resume_point();

  void set_source(const SourceIdentity& source) { manifest_.source = source; }
  // For an export with hashes: from now on, its state has no column's default in the clear.
  void seal_defaults();
  // From now on, small batches wait up to `age` to be merged, and a checkpoint makes the merges that are due.
  void merge_small_files(FileAge age, FileMerger::Warn warn) {
    merger_.emplace(folder_, manifest_, age, std::move(warn));
  }
  // Gives the tables' folders all listed batches.
  void finish_merging();
  // `update` lacks its number and position. Without a `point`, the position stays.
  void commit(ManifestUpdate update, const ResumePoint* point, std::optional<RowAddress> loading = {});

  // Folds the journal into the manifest, and removes what no checkpoint needs.
  void tidy();

 private:
  void begin_new_export();
  void write_checkpoint(ManifestUpdate update, const ResumePoint* point, std::optional<RowAddress> loading);
  Position store_position(const ResumePoint& point);
  void append_to_journal(const std::string& line);
  void write_manifest();
  void commit_merged(std::vector<Entry> merged);
  void finish_merges(std::span<const Entry> merged);
  std::string state_path(std::uint64_t checkpoint) const;

  Folder folder_;
  std::optional<File> lock_;
  Manifest manifest_;
  std::shared_ptr<const std::string> state_;
  bool seals_ = false, state_needs_sealing_ = false;
  std::optional<FileMerger> merger_;
  bool is_sound_ = true;  // no write has failed, so the folder has what `manifest_` says
  std::optional<File> journal_;
  std::size_t journal_size_ = 0, manifest_size_ = 0;
};

}  // namespace walsift
