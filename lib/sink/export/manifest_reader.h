// Reads an export that may be growing.
#pragma once

#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// Reads an export's manifest and journal, which another process may be writing.
class ManifestReader {
 public:
  explicit ManifestReader(Folder folder);

  Manifest& manifest() { return manifest_; }
  // Takes in the checkpoints that were made since.
  void refresh();

 private:
  void read_manifest();
  void read_journal();

  Folder folder_;
  Manifest manifest_;
  std::optional<File> manifest_file_, journal_;  // kept open, so that their inode numbers are not used again
  std::uint64_t journal_offset_ = 0;
};

// The content of `Folder::merges`.
std::vector<Entry> parse_merges(const Folder& folder, std::string_view text);

}  // namespace walsift
