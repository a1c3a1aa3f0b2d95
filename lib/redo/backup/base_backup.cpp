#include "redo/backup/base_backup.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/backup/running_server.h"

namespace walsift {

BaseBackup::BaseBackup(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
                       std::size_t memory, BackupWalListener* listener)
    : files_(std::move(files)),
      major_(files_->parse("PG_VERSION", parse_version_file)),
      control_(files_->parse(
          "global/pg_control",
          [this](const std::string& content) { return parse_control_file(to_bytes(content), major_); })),
      memory_(memory),
      checkpoint_(control_.checkpoint) {
  if (control_.block_size != kBlockSize || control_.blocks_per_file == 0) {
    throw Error(fmt::format("the backup \"{}\" has pages of {} bytes, and walsift reads only {}",
                            files_->path(), control_.block_size, kBlockSize));
  }
  if (archive != nullptr) check_cluster(*archive);
  read_bounds();
  if (start_ == end_ || (archive != nullptr && !has_crashed_ && find_end_in(*archive, pool, listener)))
    return;
  std::string shortfall = shortfall_;
  try {
    if (files_->wal_path().empty()) throw Error("it has no WAL of its own");
    own_archive_ = std::make_unique<Archive>(ArchiveOptions{.paths = {files_->wal_path()}});
    check_cluster(*own_archive_);
    if (find_end_in(*own_archive_, pool, listener)) return;
    if (shortfall.empty()) shortfall = shortfall_;
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    if (shortfall.empty()) shortfall = error.summary();
  }
  if (has_crashed_) {
    throw Error(fmt::format("\"{}\" is consistent only with its own pg_wal from {} on, but {}",
                            files_->path(), start_.text(), shortfall),
                "Put the server's pg_wal back in its place, or use a backup.");
  }
  throw Error(fmt::format("the backup \"{}\" is consistent only with the WAL from {} to its end, but {}",
                          files_->path(), start_.text(), shortfall),
              "Name an archive that has the segments which were written while the backup ran.");
}

void BaseBackup::check_cluster(const Archive& archive) const {
  const ClusterIdentity& cluster = archive.identity();
  if (cluster.system_id == control_.system_id && cluster.major == &major_) return;
  throw Error(
      fmt::format("\"{}\"", files_->path()),
      fmt::format(
          "it is of another cluster (system identifier {}, PostgreSQL {}) than the WAL ({}, PostgreSQL {})",
          control_.system_id, major_.number, cluster.system_id, cluster.major->number),
      "Use a backup of the server that wrote this WAL.");
}

// The end of a primary's backup stays unknown here: only the WAL has it.
void BaseBackup::read_bounds() {
  bool is_standby = control_.state == ControlFile::State::kShutDownInRecovery;
  start_ = end_ = control_.checkpoint.redo;
  timeline_ = control_.checkpoint.timeline;
  if (files_->find("backup_label")) {
    const BackupLabel label = files_->parse("backup_label", parse_backup_label);
    if (label.incremental && !files_->has_parent()) {
      throw Error(fmt::format("the backup \"{}\" is incremental", files_->path()),
                  "Give those before it too, or combine them by pg_combinebackup.");
    }
    start_ = label.start;
    end_ = kMaxLsn;
    timeline_ = label.timeline;
    is_standby = label.from_standby;
  } else if (!is_standby && control_.state != ControlFile::State::kShutDown) {
    check_it_has_crashed();
    is_standby = control_.state == ControlFile::State::kInArchiveRecovery;
    has_crashed_ = !is_standby;
    end_ = kMaxLsn;
    timeline_ = std::max(timeline_, control_.min_recovery_timeline);
  }
  if (is_standby) {
    end_ = std::max(control_.min_recovery_point, control_.checkpoint_location + 1);
    timeline_ = std::max(timeline_, control_.min_recovery_timeline);
  }
}

// A backup that has lost its label looks the same by its control file, but is older than that says. The tools
// leave postmaster.opts out of a backup, and every server writes it.
void BaseBackup::check_it_has_crashed() const {
  if (!files_->find("postmaster.opts")) {
    throw Error(fmt::format("\"{}\" has no backup_label, and is no directory in which a server has run",
                            files_->path()),
                "Put the backup's label back, or use another backup.");
  }
  if (has_running_server(*files_)) {
    throw Error(fmt::format("\"{}\" has no backup_label, and its server is running", files_->path()),
                "Use a backup from pg_basebackup, or stop the server first. `walsift snapshot --dsn` reads a "
                "running one.");
  }
}

bool BaseBackup::find_end_in(const Archive& archive, ThreadPool& pool, BackupWalListener* listener) {
  const bool has_history = archive.history(timeline_).has_value();
  wal_.emplace(
      WalSource{archive, has_history ? archive.lineage(timeline_) : Lineage::only(timeline_), pool, memory_});
  bool has_checkpoint = false;
  Lsn reached = start_;
  try {
    RecordReader reader(archive,
                        listener != nullptr ? listener->begin_pass(*this, *wal_)
                                            : wal_->control_options(start_, end_, {Rmgr::kXlog}),
                        pool);
    Record record;
    const auto visit = [&](const Record& next) {
      const XlogOp op = xlog_op(next.info());
      if (is_checkpoint(op) && parse_checkpoint(next).redo == start_) {
        checkpoint_ = parse_checkpoint(next);
        has_checkpoint = true;
      }
      if (end_ != kMaxLsn || has_crashed_ || op != XlogOp::kBackupEnd || parse_backup_end(next) != start_)
        return true;
      reached = end_ = next.raw().end(control_.segment_size);
      return false;
    };
    while (const auto chunk = reader.next()) {
      const auto last = std::ranges::find_if(chunk->records, [&](RawRecord next) {
        return next.rmgr() == Rmgr::kXlog && !wal_->visit_record(*chunk, next, record, visit);
      });
      if (listener != nullptr)
        listener->take_chunk(*chunk, static_cast<std::size_t>(last - chunk->records.begin()));
      if (last != chunk->records.end()) break;
    }
    reached = std::max(reached, reader.position());
    if (has_crashed_) end_ = reached;
  } catch (const WalError& error) {
    shortfall_ = error.summary();
    return false;
  }
  shortfall_ =
      fmt::format("the WAL ends at {}, in or before segment {}", reached.text(), wal_->segment_name(reached));
  return has_checkpoint && reached >= end_;
}

}  // namespace walsift
