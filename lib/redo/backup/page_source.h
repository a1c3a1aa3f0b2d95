// A cluster's heap files at one LSN: a backup's pages, with the WAL since its start laid over them.
//
// The pass that finds the backup's end also learns the fate of transactions, which files change, and the
// pages of the catalogs, in every database. Of other files it replays only those that are followed. A file
// that is followed late costs a further pass if the WAL has changed it, so name all that are wanted at once.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "redo/backup/relation_files.h"
#include "redo/backup/visibility.h"
#include "redo/pages/heap_redo.h"

namespace walsift {

// One thread at a time may use it, but for `visit_replayed` and `visibility`.
class PageSource final : BackupWalListener, RedoListener {
 public:
  using FileChoice = std::function<bool(const RelFile&)>;

  // How a file differs from the backup's copy.
  struct Overlay {
    Lsn made;                  // where it was made or emptied, so that all its content is in the WAL; else 0
    bool is_unlogged = false;  // that was at wal_level=minimal, which leaves its rows out of the WAL
    std::uint32_t block_count = 0;          // no page from here on was replayed
    Oid number{};                           // the file's
    LocalFile key;                          // of those pages
    std::optional<SequenceState> sequence;  // if it is one, and the WAL has set it
  };

  // Stands at the backup's end. The first arguments are BaseBackup's.
  PageSource(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
             std::size_t memory, FileChoice followed_at_once);

  const BaseBackup& backup() const { return backup_; }
  const Visibility& visibility() const { return *visibility_; }
  Lsn position() const { return position_; }
  Timeline timeline() const;  // at the position
  // The last commit between the backup's start and the position, and the CRC of its record; else 0.
  std::pair<Lsn, std::uint32_t> last_commit() const { return last_commit_; }
  // Only a server that was stopped cleanly leaves their content, and only until the WAL goes on.
  bool has_unlogged_relations() const {
    return backup_.start() == position_ && backup_.control().state == ControlFile::State::kShutDown;
  }

  // Moves on to `lsn`. The backup lies on the lineage of `wal`, whose archive must outlive this.
  void advance(const WalSource& wal, Lsn lsn);
  // Brings these files to the position, and keeps them there.
  void follow(std::span<const RelFile> files);
  // Follows no file any longer, and frees their pages.
  void release();
  // Throws WaitStopped if the user has asked for the end.
  void heed_stop() const;

  // The content of pg_filenode.map. Database 0 stands for the shared catalogs.
  std::string relation_map(Oid tablespace, Oid database) const;
  // Follows the file if need be. Throws if the backup and the WAL do not give its pages. A file that was
  // dropped is empty.
  Overlay overlay(const RelFile& file);
  // Whether the WAL has shown the page. If so, `visit` gets its tuples, which live only during the call.
  bool visit_replayed(const Overlay& file, std::uint32_t block,
                      const std::function<void(std::uint16_t, DiskTuple)>& visit);

  // Nothing if the file did not change while the backup ran. Else where it was first made or emptied in that
  // time, or kMaxLsn.
  std::optional<Lsn> change_during_backup(const RelFile& file) const;
  // Throws if the database's files were copied or dropped since the backup's start.
  void check_database(Oid database) const;

 private:
  struct FileHistory {
    Overlay overlay;
    bool is_changed = false;
    bool is_followed = false;
  };

  ReadOptions begin_pass(const BaseBackup& backup, const WalSource& wal) override;
  void take_chunk(const RecordChunk& chunk, std::size_t count) override;

  FileUse use_of(const TouchedFile& touched, Lsn lsn) override;
  void take_record(const Record& record) override;
  void pause() override { heed_stop(); }
  bool base_page(LocalFile key, const BlockRef& block, Lsn lsn,
                 std::span<std::uint8_t, kBlockSize> page) override;

  void reset(const BaseBackup& backup);
  HeapRedo& redo();
  void read(const WalSource& wal, ReadOptions options);
  ReadOptions read_options(const WalSource& wal, Lsn start, Lsn end);
  void catch_up(const WalSource& wal, Lsn start, Lsn end);
  void take_sequence(const Record& record);
  void take_xact(const Record& record);
  void take_storage(const Record& record);
  void take_database(const Record& record);
  FileHistory& history_of(const RelFile& file);
  FileHistory& note_change(const RelFile& file);
  void renew(const RelFile& file, Lsn lsn);
  void forget_pages(FileHistory& history);

  const Archive* archive_;
  ThreadPool& pool_;
  FileChoice followed_at_once_;
  Lsn position_;  // 0 until the backup's end is found
  WalLevel wal_level_{};
  std::pair<Lsn, std::uint32_t> last_commit_;
  std::optional<Visibility> visibility_;
  std::optional<WalSource> later_wal_;  // from the backup's end on
  std::unordered_map<RelFile, FileHistory> files_;
  std::unordered_set<RelFile> dropped_;
  std::unordered_set<RelFile> behind_;  // during a pass that brings just these to the position
  std::unordered_map<RelFile, Lsn> changed_during_backup_;
  std::map<Oid, std::string> relation_maps_;
  std::map<Oid, Error> lost_databases_;
  std::uint32_t keys_ = 0;

  std::mutex failures_mutex_;
  std::map<LocalFile, Error> failures_;  // each concerns only those who read that file
  std::mutex pages_mutex_;
  std::optional<HeapRedo> redo_;  // drained whenever a call of this class returns

  BaseBackup backup_;  // last, as its constructor makes the first pass
};

// Throws unless a pass over the WAL of a backup has got to `end`.
void check_reached(const RecordReader& reader, const WalSource& wal, Lsn end);

}  // namespace walsift
