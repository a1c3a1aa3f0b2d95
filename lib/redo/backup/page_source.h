// A cluster's heap files at one LSN: a backup's pages, with the WAL since its start laid over them.
//
// The pass that finds the backup's end also learns the fate of transactions, which files change, and the
// pages of the catalogs, in every database. Of other files it replays only those that are followed. A file
// that is followed late costs a further pass from its first change on, so name all that are wanted at once,
// and before `advance`.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "redo/backup/base_pages.h"
#include "redo/backup/database_folders.h"
#include "redo/backup/visibility.h"
#include "redo/pages/heap_redo.h"

namespace walsift {

// How a run reads its backup.
struct BackupUse {
  Losses* losses = nullptr;       // of a salvage
  bool has_memory_alone = false;  // the run keeps no other pages, so these get three times the memory
};

// One thread at a time may use it, but for `visit_replayed` and `visibility`.
class PageSource final : BackupWalListener, RedoListener {
 public:
  using FileChoice = std::function<bool(const RelFile&)>;

  // How a file differs from the backup's copy.
  struct Overlay {
    RelFile stored;            // that copy
    Lsn made;                  // where it was made or emptied, so that all its content is in the WAL; else 0
    bool is_unlogged = false;  // that was at wal_level=minimal, which leaves its rows out of the WAL
    std::uint32_t block_count = 0;            // no page from here on was replayed
    LocalFile key;                            // of those pages
    std::optional<SequenceState> sequence;    // if it is one, and the WAL has set it
    std::uint32_t shortest_cut = UINT32_MAX;  // in blocks; the WAL has all rows from there on
  };

  // Stands at the backup's end. The first arguments are BaseBackup's.
  PageSource(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
             std::size_t memory, FileChoice followed_at_once, BackupUse use = {});

  const BaseBackup& backup() const { return backup_; }
  const Visibility& visibility() const { return *visibility_; }
  Lsn position() const { return position_; }
  Timeline timeline() const;  // at the position
  // The last commit between the backup's start and the position, and the CRC of its record; else 0.
  std::pair<Lsn, std::uint32_t> last_commit() const { return last_commit_; }
  std::optional<Timestamp> last_commit_time() const { return last_commit_time_; }
  // Only a server that was stopped cleanly leaves their content, and any later commit may have changed that.
  bool has_unlogged_relations() const {
    return backup_.control().state == ControlFile::State::kShutDown && !last_commit_time_;
  }

  // Moves on to `lsn`, which is the end of the WAL for kMaxLsn. A salvage stops where the WAL is damaged or
  // ends. The backup lies on the lineage of `wal`, whose archive must outlive this.
  void advance(const WalSource& wal, Lsn lsn);
  // Brings these files to the position, and keeps them there.
  void follow(std::span<const RelFile> files);
  // The same for all of a kind, those that are made later included.
  void follow_also(FileChoice choice);
  // Follows no file any longer, and frees their pages.
  void release();
  // Throws WaitStopped if the user has asked for the end.
  void heed_stop() const;

  // Is told on the calling thread how far a pass has got.
  std::function<void(Lsn)> on_progress;

  // The content of pg_filenode.map. Database 0 stands for the shared catalogs.
  std::string relation_map(Oid tablespace, Oid database) const;
  // The backup's name for a file, which differs in a database that was copied or moved since.
  RelFile stored_file(const RelFile& file) const;
  // Follows the file if need be. Throws if the backup and the WAL do not give its pages. A file that was
  // dropped is empty.
  Overlay overlay(const RelFile& file);
  // Whether the WAL has shown the page. If so, `visit` gets its tuples, which live only during the call.
  bool visit_replayed(const Overlay& file, std::uint32_t block,
                      const std::function<void(std::uint16_t, DiskTuple)>& visit);

  // Nothing if the file did not change while the backup ran. Else where it was first made or emptied in that
  // time, or kMaxLsn.
  std::optional<Lsn> change_during_backup(const RelFile& file) const;
  // Throws if the database's files were copied while the backup ran, which may have any part of them.
  void check_stored(Oid database) const;
  // Throws if the database was dropped.
  void check_database(Oid database) const { folders_.check(database); }

 private:
  struct FileHistory {
    Overlay overlay;
    Lsn first_change = kMaxLsn;  // no record of it lies before this
    bool is_followed = false;

    bool is_changed() const { return first_change != kMaxLsn; }
  };
  // During a pass that brings some files to the position: whose records those of a file are.
  struct Laggard {
    Lsn from, until;
    FileHistory* history;
  };

  ReadOptions begin_pass(const BaseBackup& backup, const WalSource& wal) override;
  void take_chunk(const RecordChunk& chunk, std::size_t count) override;

  FileUse use_of(const TouchedFile& touched, Lsn lsn) override;
  void take_record(const Record& record) override;
  void pause() override;
  bool base_page(LocalFile key, const BlockRef& block, Lsn lsn,
                 std::span<std::uint8_t, kBlockSize> page) override;

  void reset(const BaseBackup& backup);
  HeapRedo& redo();
  ReadOptions read_options(const BaseBackup& backup, const WalSource& wal, Lsn start, Lsn end);
  void feed(RecordReader& reader);
  bool add_laggard(const RelFile& file);
  void catch_up();
  void catch_up(const WalSource& wal, Lsn start, Lsn end);
  FileHistory* followed_history(const RelFile& file, Lsn lsn);
  void take_sequence(const Record& record);
  void take_xact(const Record& record);
  void take_storage(const Record& record);
  void take_database(const Record& record);
  void copy_folder(DatabaseFolder source, DatabaseFolder folder, Lsn lsn);
  void forget_files(const FileChoice& choice);
  FileHistory& history_of(const RelFile& file);
  FileHistory& note_change(const RelFile& file, Lsn lsn);
  void renew(const RelFile& file, Lsn lsn, bool is_new);
  void forget_pages(FileHistory& history);
  bool is_in_backup() const { return position_ == Lsn{}; }

  const Archive* archive_;
  ThreadPool& pool_;
  std::size_t redo_memory_;
  FileChoice followed_at_once_, followed_also_;
  Lsn position_;  // 0 until the backup's end is found
  WalLevel wal_level_{};
  std::pair<Lsn, std::uint32_t> last_commit_;
  std::optional<Timestamp> last_commit_time_;
  std::optional<Visibility> visibility_;
  std::optional<WalSource> later_wal_;  // from the backup's end on
  std::unordered_map<RelFile, FileHistory> files_;
  std::unordered_set<RelFile> dropped_;
  std::unordered_multimap<RelFile, Laggard> laggards_;
  std::unordered_map<RelFile, Lsn> changed_during_backup_;
  std::map<Oid, Lsn> copied_during_backup_;  // databases
  std::map<Oid, std::string> relation_maps_;
  DatabaseFolders folders_;
  std::map<Xid, Oid> dropping_;  // databases whose drop has yet to commit
  std::uint32_t keys_ = 0;

  BasePages base_pages_;
  std::mutex pages_mutex_;
  std::optional<HeapRedo> redo_;  // drained whenever a call of this class returns

  BaseBackup backup_;  // last, as its constructor makes the first pass
};

// Throws unless a pass over the WAL of a backup has got to `end`.
void check_reached(const RecordReader& reader, const WalSource& wal, Lsn end);

}  // namespace walsift
