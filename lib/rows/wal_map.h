// What the planner asks about the WAL. Tests answer it with no archive.
#pragma once

#include <optional>

#include "pg/record/xlog.h"
#include "wal/index/wal_index.h"

namespace walsift {

// The questions are those of WalIndex.
class WalMap {
 public:
  virtual ~WalMap() = default;

  virtual Lsn floor(Lsn lsn) = 0;
  virtual StartPoint origin(Lsn lsn) = 0;
  virtual StartPoint before(Lsn lsn, FullXid xid) = 0;
  virtual StartPoint back(Lsn lsn, unsigned count) = 0;
  virtual FullXid oldest_running(Lsn lsn) = 0;
  virtual void avoid(Lsn damage) = 0;
  virtual std::uint32_t segment_size() const = 0;
};

// The answers for an archive. Every row that stays unknown asks for the floor, so that is remembered.
class ArchiveMap final : public WalMap {
 public:
  ArchiveMap(const WalSource& wal, FullXid near_xid) : wal_(wal), near_xid_(near_xid) { restart(); }

  WalIndex& index() { return index_.value(); }
  // After files have come or gone.
  void forget_floor() { floor_.reset(); }
  // A search finds only the redo points whose checkpoints are over, so not that at a backup's start.
  void note_backup_start(Lsn start, const Checkpoint& checkpoint);
  // After the lineage has changed.
  void restart();

  Lsn floor(Lsn lsn) override;
  StartPoint origin(Lsn lsn) override;
  StartPoint before(Lsn lsn, FullXid xid) override;
  StartPoint back(Lsn lsn, unsigned count) override;
  FullXid oldest_running(Lsn lsn) override;
  void avoid(Lsn damage) override;
  std::uint32_t segment_size() const override { return wal_.archive.identity().segment_size; }

 private:
  // A scan reads unbroken WAL, so all of its commits have one floor.
  struct Floor {
    Lsn lsn;
    std::optional<StartPoint> origin;
  };

  struct KnownRedo {
    StartPoint point;
    FullXid oldest_running;
  };

  // For a search that may meet damage, which raises the floor.
  WalIndex& searched_index();

  const WalSource& wal_;
  FullXid near_xid_;
  std::optional<WalIndex> index_;
  std::optional<Floor> floor_;
  std::optional<KnownRedo> backup_start_;
};

}  // namespace walsift
