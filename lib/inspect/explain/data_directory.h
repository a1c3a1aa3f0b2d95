// A server's position and slots, from its data directory.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "pg/ids.h"

namespace walsift {

// A replication slot as the last checkpoint saved it.
struct ReplicationSlot {
  enum class Loss : std::uint8_t { kWalRemoved, kHorizon, kWalLevel, kIdle };

  std::string name;
  bool logical = false;
  bool lost = false;
  Loss loss = Loss::kWalRemoved;
  Oid database{};
  std::optional<Lsn> restart;    // the oldest WAL that it needs, or needed when it was lost
  std::optional<Lsn> confirmed;  // of a logical slot: its consumer has the commits before this

  // From 16 on, a lost slot forgets its restart point.
  std::optional<Lsn> needs_from() const { return restart ? restart : confirmed; }
};

// Where a server stands, by its files alone. It may be running.
struct DataDirectory {
  std::string path;
  std::uint64_t system_id = 0;
  std::uint32_t segment_size = 0;
  bool recovers = false;  // a standby, or a backup that is still to be restored
  bool is_backup = false;
  Timeline timeline = 0;
  Lsn redo;                           // of its last checkpoint: it needs no earlier WAL itself
  Lsn applied;                        // its data may hold any change before this
  Lsn wal_end;                        // of what it has in pg_wal
  std::size_t checkpoints_ahead = 0;  // that a server in recovery has in pg_wal, after `applied`
  bool replay_waits = false;          // for a query, by the title of its startup process
  std::vector<ReplicationSlot> slots;
  std::set<std::string> unarchived;  // the files that wait for its archiver
};

DataDirectory read_data_directory(const std::string& path, ThreadPool& pool);

}  // namespace walsift
