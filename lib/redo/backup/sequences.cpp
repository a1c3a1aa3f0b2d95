#include "redo/backup/sequences.h"

namespace walsift {

std::optional<SequenceState> read_sequence(PageSource& pages, const RelFile& file, bool is_unlogged) {
  if (is_unlogged && !pages.has_unlogged_relations()) return std::nullopt;
  const PageSource::Overlay overlay = pages.overlay(file);
  if (overlay.sequence || overlay.made != Lsn{}) return overlay.sequence;
  const BaseBackup& backup = pages.backup();
  std::optional<SequenceState> state;
  const auto damage = damage_from([&] {
    const BackupFile stored = backup.files().open(part_name(backup, overlay.stored, 0));
    const BlockRange range{.count = 1, .part = stored};
    Arena room(kBlockSize);
    const Bytes page = range.read(room);
    PartCheck().take(range, page);
    state = StoredPage(backup, stored, 0, page).sequence();
  });
  if (damage && backup.losses() == nullptr) throw DamageError(*damage);
  if (damage) backup.losses()->add_file(file, damage->summary());
  return state;
}

}  // namespace walsift
