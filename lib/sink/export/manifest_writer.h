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
  // From now on, a checkpoint also merges the small files that are due.
  void merge_small_files(FileMerger::Warn warn) { merger_.emplace(folder_, std::move(warn)); }
  // `update` lacks its number and position. Without a `point`, the position stays.
  void commit(ManifestUpdate update, const ResumePoint* point, std::optional<RowAddress> loading = {});

  // Folds the journal into the manifest, and removes what no checkpoint needs.
  void tidy();

 private:
  void begin_new_export();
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
  std::optional<FileMerger> merger_;
  std::optional<File> journal_;
  std::size_t journal_size_ = 0, manifest_size_ = 0;
};

}  // namespace walsift
