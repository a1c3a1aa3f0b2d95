#include "redo/backup/base_backup.h"

#include <fmt/core.h>

#include <algorithm>

#include "redo/backup/lost_control.h"
#include "storage/backup/running_server.h"

namespace walsift {

BaseBackup::BaseBackup(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
                       std::size_t memory, BackupWalListener* listener, Losses* losses)
    : files_(std::move(files)),
      major_(files_->parse("PG_VERSION", parse_version_file)),
      memory_(memory),
      losses_(losses),
      has_label_(files_->find("backup_label").has_value()) {
  control_ = read_control(archive, pool);
  checkpoint_ = control_.checkpoint;
  checkpoint_location_ = control_.checkpoint_location;
  if (control_.block_size != kBlockSize || control_.blocks_per_file == 0) {
    throw Error(fmt::format("the backup \"{}\" has pages of {} bytes, and walsift reads only {}",
                            files_->path(), control_.block_size, kBlockSize));
  }
  if (archive != nullptr) check_cluster(*archive);
  read_bounds();
  if (start_ == end_ || (archive != nullptr && !has_crashed_ && find_end_in(*archive, pool, listener)))
    return;
  std::string shortfall = shortfall_;
  bool is_found = false;
  const auto damage = damage_from([&] {
    check_cluster(own_archive());
    is_found = find_end_in(own_archive(), pool, listener);
  });
  if (is_found) return;
  if (shortfall.empty()) shortfall = damage ? damage->summary() : shortfall_;
  if (losses_ != nullptr) {
    end_early(archive, pool, listener, shortfall);
  } else if (has_crashed_) {
    throw DamageError(fmt::format("\"{}\" is consistent only with its own pg_wal from {} on, but {}",
                                  files_->path(), start_.text(), shortfall),
                      "Put the server's pg_wal back in its place, or use a backup.");
  } else {
    throw DamageError(
        fmt::format("the backup \"{}\" is consistent only with the WAL from {} to its end, but {}",
                    files_->path(), start_.text(), shortfall),
        "Name an archive that has the segments which were written while the backup ran.");
  }
}

const Archive& BaseBackup::own_archive() {
  if (files_->wal_path().empty()) throw Error("it has no WAL of its own");
  if (!own_archive_) own_archive_ = std::make_unique<Archive>(ArchiveOptions{.paths = {files_->wal_path()}});
  return *own_archive_;
}

// Without a label, only the directory's own WAL can tell which checkpoint its files have.
ControlFile BaseBackup::read_control(const Archive* archive, ThreadPool& pool) {
  std::optional<ControlFile> control;
  const auto damage = damage_from([&] {
    control = files_->parse("global/pg_control", [this](const std::string& content) {
      return parse_control_file(to_bytes(content), major_);
    });
  });
  if (!damage) return control.value();
  if (losses_ == nullptr) throw DamageError(*damage);
  const auto label =
      has_label_ ? std::optional(files_->parse("backup_label", parse_backup_label)) : std::nullopt;
  const auto rebuild_from = [&](const Archive& source) {
    if (source.identity().major != &major_) return;
    const WalSource wal{source, source.lineage(label ? std::optional(label->timeline) : std::nullopt), pool,
                        memory_};
    control = rebuild_control_file(*files_, wal, label ? std::optional(label->start) : std::nullopt);
  };
  damage_from([&] { rebuild_from(own_archive()); });
  if (!control && label && archive != nullptr) damage_from([&] { rebuild_from(*archive); });
  if (!control) {
    throw Error(
        fmt::format("{}, and the WAL has no checkpoint to stand in for it", damage->summary()),
        "Nothing tells which moment the files are of. Put pg_control or pg_wal back, or use a backup.");
  }
  losses_->add(fmt::format("pg_control, for which the checkpoint at {} stands in: {}",
                           control->checkpoint_location.text(), damage->summary()));
  return *control;
}

// Takes the WAL that goes farthest.
void BaseBackup::end_early(const Archive* archive, ThreadPool& pool, BackupWalListener* listener,
                           std::string shortfall) {
  const Archive* best = nullptr;
  Lsn farthest = start_;
  for (const Archive* const source : {static_cast<const Archive*>(own_archive_.get()), archive}) {
    if (source == nullptr || source->identity().system_id != control_.system_id) continue;
    if (damage_from([&] { find_end_in(*source, pool, nullptr); }) || reached_ <= farthest) continue;
    best = source;
    farthest = reached_;
    shortfall = shortfall_;
  }
  wal_.reset();
  if (best != nullptr) find_end_in(*best, pool, listener);
  end_ = farthest;
  ends_early_ = true;
  losses_->set_wal_end(end_, std::move(shortfall));
}

// The end of a crashed server's WAL may be lost with no sign of it. A backup's pg_control may have a later
// checkpoint than its start, and at wal_level=minimal a checkpoint does not say what was running.
Xid BaseBackup::first_doubtful_xid() const {
  const bool is_of_shutdown = checkpoint_location_ == checkpoint_.redo;
  if (ends_early_ && checkpoint_.redo != start_) return {};
  if (!is_of_shutdown && (ends_early_ || (has_crashed_ && checkpoint_.oldest_active_xid != Xid{})))
    return checkpoint_.oldest_active_xid;
  return narrow(checkpoint_.next_xid);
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
  if (has_label_) {
    const BackupLabel label = files_->parse("backup_label", parse_backup_label);
    if (label.incremental && !files_->has_parent()) {
      throw Error(fmt::format("the backup \"{}\" is incremental", files_->path()),
                  "Give those before it too, or combine them by pg_combinebackup.");
    }
    start_ = label.start;
    end_ = kMaxLsn;
    timeline_ = label.timeline;
    // A pg_control that was rebuilt does not have a standby's end.
    is_standby = label.from_standby && control_.state != ControlFile::State::kInProduction;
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
  due_end_ = end_;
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
  end_ = due_end_;
  reached_ = start_;
  RecordReader reader(archive,
                      listener != nullptr ? listener->begin_pass(*this, *wal_)
                                          : wal_->control_options(start_, end_, {Rmgr::kXlog}),
                      pool);
  try {
    Record record;
    const auto visit = [&](const Record& next) {
      const XlogOp op = xlog_op(next.info());
      if (is_checkpoint(op) && parse_checkpoint(next).redo == start_) {
        checkpoint_ = parse_checkpoint(next);
        checkpoint_location_ = next.lsn();
        has_checkpoint = true;
      }
      if (end_ != kMaxLsn || has_crashed_ || op != XlogOp::kBackupEnd || parse_backup_end(next) != start_)
        return true;
      reached_ = end_ = next.raw().end(control_.segment_size);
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
    reached_ = std::max(reached_, reader.position());
    if (has_crashed_) end_ = reached_;
  } catch (const WalError& error) {
    reached_ = reader.position();
    shortfall_ = error.summary();
    return false;
  }
  shortfall_ = fmt::format("the WAL ends at {}, in or before segment {}", reached_.text(),
                           wal_->segment_name(reached_));
  return has_checkpoint && reached_ >= end_;
}

}  // namespace walsift
