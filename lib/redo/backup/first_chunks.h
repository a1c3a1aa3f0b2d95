// The chunks that TOAST files had when a backup started. The changes from there on need them, although the
// backup may have copied their pages only after they were gone.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>

#include "base/spill_file.h"
#include "redo/backup/page_source.h"

namespace walsift {

class FirstChunks {
 public:
  explicit FirstChunks(const PageSource& pages) : pages_(pages) {}

  bool has(const RelFile& file) const { return first_images_.contains(file); }
  // Costs a pass over the backup's WAL if that changes one of them, so name all that may be wanted at once.
  void add(std::span<const RelFile> files);
  // Every tuple of an added file that was not yet dead at the start; none if the file is newer than that.
  void for_each(const RelFile& file, const std::function<void(DiskTuple)>& visit) const;

 private:
  // The blocks that changed while the backup ran, with their first image if that has tuples.
  using Images = std::map<std::uint32_t, SpillFile::Extent>;

  void gather(std::unordered_map<RelFile, Images>& files);
  void keep_first_image(const BlockRef& block, Images& images);

  const PageSource& pages_;
  std::unordered_map<RelFile, Images> first_images_;
  SpillFile spilled_;
};

}  // namespace walsift
