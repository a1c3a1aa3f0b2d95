// What a run takes from the snapshot and the base backup.
#pragma once

#include <set>

#include "catalog/history/roll.h"
#include "catalog/source/backup_catalog.h"
#include "redo/backup/first_chunks.h"
#include "rows/source/backup_choice.h"
#include "rows/source/landmark.h"
#include "rows/tables/schema.h"
#include "rows/values/row_values.h"
#include "wal/index/wal_index.h"

namespace walsift {

// Each source is read only once it is needed.
class Sources {
 public:
  Sources(const SourceOptions& options, const WalSource& wal, BackupNeed need = {})
      : options_(options), wal_(wal), choice_(options, wal, need) {}
  // For one of several databases that share an open backup, or none. Their initial loads must stand at the
  // same LSN.
  Sources(const SourceOptions& options, const WalSource& wal, std::shared_ptr<PageSource> pages,
          BackupDatabase database)
      : options_(options),
        wal_(wal),
        choice_(options, wal, {}),
        pages_(std::move(pages)),
        shares_pages_(true),
        database_(std::move(database)) {}

  bool has_backup() { return shares_pages_ ? pages_ != nullptr : choice_.exists(); }
  // Whether a range starts from it by default.
  bool builds_on_backup() { return shares_pages_ || (choice_.is_required() && has_backup()); }
  const BaseBackup& backup();
  const std::shared_ptr<PageSource>& pages();
  // A follower has got to `lsn`, so a newer backup of the repository may serve it from now on.
  void move_on(Lsn lsn) { choice_.move_on(lsn); }
  // Turns to another backup of the repository after `fault` has come from reading this one. False if there is
  // none, or if the fault is of a kind that any backup would meet.
  bool pass_over_backup(const Error& fault);
  // Gives the epoch of xids; 0 if the source does not tell.
  FullXid near_xid();
  // How far the server got. A run that does not need its sources takes what is still there and cheap to read.
  Landmarks landmarks(bool needs_sources);

  // The catalog that reflects just the commits before `lsn`: the snapshot's, unless only the backup's is
  // exact.
  RolledCatalog catalog_at(Lsn lsn);
  // The same from the backup, whose pages then stand as of `lsn` too.
  RolledCatalog prepare_load(Lsn lsn);

  // Stores the values that a TOAST file had at the backup's start, for a run that stands at `lsn`, but not
  // those written from `horizon` on. False if this was done before.
  bool import_toast(const Schema& schema, LocalFile file, RowValues& values, Lsn lsn,
                    FullXid horizon = kMaxFullXid);
  // The same for the tables whose values are all kept.
  bool import_lasting_toast(const Schema& schema, RowValues& values, Lsn lsn);
  // Keeps the values that the selected tables' rows have at `lsn`, or else at the backup's end.
  void keep_chosen_values(const Schema& schema, RowValues& values, Lsn lsn);

  // Gives an export's saved catalog the format of money, if it lacks and needs one.
  void settle_saved_money(Catalog& catalog, DecodeSummary& summary);

  // Frees the memory that the sources hold.
  void close();

 private:
  const Snapshot& snapshot();
  void forget_backup();
  void with_sound_backup(const std::function<void()>& read);
  Landmark snapshot_landmark(bool needs_snapshot);
  RolledCatalog roll_best_catalog(Lsn lsn);
  void settle_money(Catalog& catalog);
  const std::vector<BackupDatabase>& databases();
  const BackupDatabase& database();
  const BackupDatabase* database_in_backup(const Catalog& catalog);
  // A snapshot says which database is meant. A name alone means the one that has it at the start of the
  // range.
  bool goes_by_name() const {
    return !shares_pages_ && !options_.has_snapshot() && !options_.database.empty() && !goes_by_oid();
  }
  bool goes_by_oid() const { return options_.database_oid != Oid{}; }
  void take_name_at(Lsn lsn, RolledCatalog& rolled);
  DatabaseWatch::Event succession_at(Lsn lsn) const;
  void check_name_is_kept(const BackupDatabase& database);
  const FirstChunks& first_chunks(const Schema& schema, const BackupDatabase& database, LocalFile file);

  const SourceOptions& options_;
  const WalSource& wal_;
  BackupChoice choice_;
  std::optional<Snapshot> snapshot_;
  std::shared_ptr<PageSource> pages_;
  bool shares_pages_ = false;
  std::vector<BackupDatabase> databases_;  // as of the backup's end
  std::optional<BackupDatabase> database_;
  std::optional<FirstChunks> first_chunks_;
  std::set<std::pair<LocalFile, bool>> imported_;  // with whether a horizon left values out
};

}  // namespace walsift
