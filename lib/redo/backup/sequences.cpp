#include "redo/backup/sequences.h"

namespace walsift {

std::optional<SequenceState> read_sequence(PageSource& pages, const RelFile& file, bool is_unlogged) {
  if (is_unlogged && !pages.has_unlogged_relations()) return std::nullopt;
  const PageSource::Overlay overlay = pages.overlay(file);
  if (overlay.sequence || overlay.made != Lsn{}) return overlay.sequence;
  const BackupFile stored = pages.backup().files().open(part_name(pages.backup(), file, 0));
  const BlockRange range{.count = 1, .part = stored};
  Arena room(kBlockSize);
  const Bytes page = range.read(room);
  PartCheck().take(range, page);
  return StoredPage(pages.backup(), stored, 0, page).sequence();
}

}  // namespace walsift
