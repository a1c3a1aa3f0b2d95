#include "redo/backup/database_folders.h"

namespace walsift {

std::vector<DatabaseFolders::Stay> DatabaseFolders::stays(DatabaseFolder folder) const {
  const auto found = copies_.find(folder);
  return found != copies_.end() ? found->second : std::vector<Stay>{{folder}};
}

void DatabaseFolders::check(DatabaseFolder folder) const {
  check(folder.database);
  if (const auto lost = lost_.find(folder); lost != lost_.end()) throw Error(lost->second);
}

void DatabaseFolders::check(Oid database) const {
  if (const auto dropped = dropped_.find(database); dropped != dropped_.end()) {
    throw Error("at " + dropped->second.text(), "the database was dropped",
                "Its rows are there as of any earlier point.");
  }
}

void DatabaseFolders::make(DatabaseFolder folder) {
  dropped_.erase(folder.database);
  lost_.erase(folder);
  copies_.erase(folder);
}

void DatabaseFolders::copy(DatabaseFolder source, DatabaseFolder folder, Lsn lsn, bool during_backup) {
  std::vector<Stay> all = stays(source);
  all.back().until = lsn;
  all.push_back({folder, lsn});
  make(folder);
  if (const auto lost = lost_.find(source); lost != lost_.end()) lost_.emplace(folder, lost->second);
  if (during_backup) copied_during_backup_.emplace(all.front().folder, std::pair(folder, lsn));
  copies_[folder] = std::move(all);
}

void DatabaseFolders::move_out(DatabaseFolder folder, Lsn lsn) {
  copies_.erase(folder);
  lost_.try_emplace(folder, "at " + lsn.text(), "the database was moved to another tablespace",
                    "Use a backup that started after this.");
}

void DatabaseFolders::drop(Oid database, Lsn lsn) {
  const auto is_its = [database](const auto& entry) { return entry.first.database == database; };
  std::erase_if(copies_, is_its);
  std::erase_if(lost_, is_its);
  dropped_[database] = lsn;
}

void DatabaseFolders::note_change_during_backup(DatabaseFolder folder) {
  for (auto [entry, end] = copied_during_backup_.equal_range(folder); entry != end; ++entry) {
    const auto& [copy, lsn] = entry->second;
    lost_.try_emplace(copy, "at " + lsn.text(),
                      "the database's files were copied here, by CREATE DATABASE or SET TABLESPACE, and the "
                      "originals changed before the backup had ended",
                      "Use a backup that ended before this, or one that started after it.");
  }
}

}  // namespace walsift
