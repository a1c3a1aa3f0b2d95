// Which WAL makes the files of a backup consistent.
#pragma once

#include "pg/control_file.h"
#include "redo/backup/losses.h"
#include "storage/backup/backup.h"
#include "wal/wal_source.h"

namespace walsift {

class BaseBackup;

// Is given a backup's WAL while its end is sought, so that one pass serves both.
class BackupWalListener {
 public:
  virtual ~BackupWalListener() = default;

  // The WAL is sought in one archive after the other, so this may come again. Returns how to read it, which
  // must include the XLOG records. The backup's end may still be kMaxLsn.
  virtual ReadOptions begin_pass(const BaseBackup& backup, const WalSource& wal) = 0;
  // The first `count` records of the chunk lie before the end.
  virtual void take_chunk(const RecordChunk& chunk, std::size_t count) = 0;
};

// A base backup, or the data directory of a server that has stopped or crashed. It is only read.
class BaseBackup {
 public:
  // The WAL comes from `archive` if that has it, else from the backup itself. `archive` may be null.
  // With `losses` it is a salvage, which does without pg_control, and ends early if the WAL does.
  BaseBackup(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
             std::size_t memory, BackupWalListener* listener = nullptr, Losses* losses = nullptr);

  const Backup& files() const { return *files_; }
  const ControlFile& control() const { return control_; }
  const Major& major() const { return major_; }
  std::size_t memory() const { return memory_; }
  Losses* losses() const { return losses_; }  // null unless it is a salvage
  bool is_data_directory() const { return !has_label_; }
  bool has_crashed() const { return has_crashed_; }

  // The files reflect all WAL before `start` and none from `end` on, unless it is a salvage.
  Lsn start() const { return start_; }
  Lsn end() const { return end_; }
  Timeline timeline() const { return timeline_; }  // of the last byte before `end`
  // The checkpoint that it starts from.
  const Checkpoint& checkpoint() const { return checkpoint_; }
  // For a salvage: a transaction before this one cannot have ended in WAL that is lost. 0 if any can.
  Xid first_doubtful_xid() const;
  // Null if `start` is `end`.
  const WalSource* wal() const { return wal_ ? &*wal_ : nullptr; }

  bool lies_on(const Lineage& lineage) const { return lineage.timeline_at(Lsn{end_.value - 1}) == timeline_; }

 private:
  ControlFile read_control(const Archive* archive, ThreadPool& pool);
  const Archive& own_archive();
  void read_bounds();
  void check_it_has_crashed() const;
  void check_cluster(const Archive& archive) const;
  bool find_end_in(const Archive& archive, ThreadPool& pool, BackupWalListener* listener);
  void end_early(const Archive* archive, ThreadPool& pool, BackupWalListener* listener,
                 std::string shortfall);

  std::shared_ptr<const Backup> files_;
  const Major& major_;
  std::size_t memory_;
  Losses* losses_;
  bool has_label_;
  ControlFile control_;
  Lsn start_, end_;
  Lsn due_end_;  // as the files have it
  Timeline timeline_ = 0;
  bool has_crashed_ = false;  // so it ends where its own WAL does
  bool ends_early_ = false;
  Checkpoint checkpoint_;
  Lsn checkpoint_location_;
  std::unique_ptr<Archive> own_archive_;
  std::optional<WalSource> wal_;
  Lsn reached_;            // by the WAL that was tried
  std::string shortfall_;  // why it did not do
};

}  // namespace walsift
