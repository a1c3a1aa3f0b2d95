// Chooses the backup that a run reads: among those that the user names, or else those of the repository that
// is its archive.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "redo/backup/page_source.h"
#include "rows/decode.h"
#include "storage/backup/backup_entry.h"
#include "wal/wal_source.h"

namespace walsift {

// The newest backup that ended by this moment is the best. With no moment it is the oldest from which the WAL
// is unbroken, as the range then covers all that can be known.
struct BackupNeed {
  std::optional<Lsn> lsn;
  std::optional<Timestamp> time;  // with both, the later counts
  bool loads_rows = false;
  bool resumes = false;  // the run has its catalog, and can do without a backup
  BackupUse use;

  static BackupNeed of(const DecodeOptions& options);
};

// Whether tables can be named: by a snapshot, a backup that the user gave, or one in the archive's
// repository.
bool has_source(const SourceOptions& source, const Archive& archive);

// For a look at the sources that is not the run's own, whose choice of a backup the user need not hear of.
inline SourceOptions unannounced(SourceOptions source) {
  source.backups.on_choice = nullptr;
  return source;
}

class BackupChoice {
 public:
  BackupChoice(const SourceOptions& source, const WalSource& wal, BackupNeed need)
      : source_(source), wal_(wal), need_(need) {}

  // Whether the run depends on a backup. Beside a snapshot, a repository's is only a help with large values.
  bool is_required() const { return source_.backups.given() || !source_.has_snapshot() || need_.loads_rows; }
  BackupUse use() const { return need_.use; }
  bool exists();
  // The same until `move_on` says otherwise. Throws if there is none.
  std::shared_ptr<const Backup> open();
  // Where that one becomes consistent.
  Lsn end();

  // For a run that has followed the WAL up to `lsn`: backups may have come and gone since it chose.
  void move_on(Lsn lsn);
  // Chooses again after that. True if the backup in use, which starts at `start`, is no longer the best.
  bool is_outdated(Lsn start);
  // Gives up the backup that was opened, which has failed. False if the user named it, or no other would do.
  bool pass_over(const Error& fault);

 private:
  std::vector<BackupEntry> candidates() const;
  std::optional<Error> obstacle_to(const BackupEntry& entry) const;
  Lsn end_of(const BackupEntry& entry) const;
  bool ends_by(const BackupEntry& entry, Lsn lsn) const;
  std::optional<Lsn> needed_lsn() const;
  BackupEntry named(const std::vector<BackupEntry>& all) const;
  BackupEntry best_of(const std::vector<BackupEntry>& all);
  void remark_once(std::string remark);
  void choose();
  void look_again();

  const SourceOptions& source_;
  const WalSource& wal_;
  BackupNeed need_;
  bool is_settled_ = false;
  std::optional<BackupEntry> chosen_;
  std::optional<Error> failure_;  // in its place
  std::string remark_;            // why a backup that would suit better was passed over
  std::optional<std::string> opened_;
  std::map<std::string, Error> faults_;  // by label, of those that were given up
};

}  // namespace walsift
