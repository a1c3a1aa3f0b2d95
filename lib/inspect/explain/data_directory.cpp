#include "inspect/explain/data_directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>

#include "base/ascii.h"
#include "base/crc32c.h"
#include "base/cursor.h"
#include "pg/control_file.h"
#include "pg/record/xlog.h"
#include "pg/version/file_layout.h"
#include "wal/reader.h"

namespace walsift {
namespace {

namespace fs = std::filesystem;

std::optional<Lsn> lsn_at(Bytes bytes, std::size_t offset) {
  const auto lsn = read_at<Lsn>(bytes, offset, "LSN");
  return lsn.value == 0 ? std::nullopt : std::optional(lsn);
}

// pg_replslot/NAME/state (ReplicationSlotOnDisk in replication/slot.c):
//   0       4     8         12       16     80         84            96        104           112
//   | magic | crc | version | length | name | database | ... xmins ... | restart | invalidated | confirmed
//   ...
// 12 has no `invalidated`. It is the LSN at which the slot stood, and from 16 on a code for the cause.
ReplicationSlot parse_slot(Bytes bytes, const Major& major) {
  constexpr std::uint32_t kMagic = 0x1051CA1;
  if (read_at<std::uint32_t>(bytes, 0, "magic") != kMagic ||
      read_at<std::uint32_t>(bytes, 4, "checksum") != crc32c(bytes.subspan(8))) {
    throw Error("this is not the sound state of a replication slot", "If the server is running, try again.");
  }
  ReplicationSlot slot{.database = read_at<Oid>(bytes, 80, "database"), .restart = lsn_at(bytes, 96)};
  slot.logical = slot.database != Oid{};
  const SlotLoss loss = file_layout(major).slot_loss;
  if (slot.logical) slot.confirmed = lsn_at(bytes, loss == SlotLoss::kAbsent ? 104 : 112);
  if (loss == SlotLoss::kCauseNumber || loss == SlotLoss::kCauseBit) {
    const auto cause = read_at<std::uint32_t>(bytes, 104, "invalidation");
    slot.lost = cause != 0;
    const auto rank = loss == SlotLoss::kCauseBit ? static_cast<std::uint32_t>(std::bit_width(cause)) : cause;
    if (rank >= 1 && rank <= 4) slot.loss = static_cast<ReplicationSlot::Loss>(rank - 1);
  } else if (loss == SlotLoss::kOldRestart && !slot.restart) {
    slot.restart = lsn_at(bytes, 104);
    slot.lost = slot.restart.has_value();
  }
  return slot;
}

std::vector<ReplicationSlot> read_slots(const fs::path& folder, const Major& major) {
  std::vector<ReplicationSlot> slots;
  if (!fs::exists(folder)) return slots;
  for (const fs::path& home : fs::directory_iterator(folder)) {
    if (home.has_extension() || !fs::exists(home / "state")) continue;  // being made or dropped
    try {
      slots.push_back(parse_slot(to_bytes(read_file(home / "state")), major));
    } catch (Error& error) {
      error.locate(fmt::format("\"{}\"", (home / "state").native()));
      throw;
    }
    slots.back().name = home.filename();
  }
  std::ranges::sort(slots, {}, &ReplicationSlot::name);
  return slots;
}

std::set<std::string> read_unarchived(const fs::path& folder) {
  std::set<std::string> names;
  if (!fs::exists(folder)) return names;
  for (const fs::path& status : fs::directory_iterator(folder)) {
    if (status.extension() == ".ready") names.insert(status.stem());
  }
  return names;
}

// As far as the server itself could read. That may be nowhere: a standby need not keep what it has restored.
void read_own_wal(DataDirectory& server, ThreadPool& pool) {
  ReadOptions options{.lineage = Lineage::only(server.timeline), .start = server.applied, .rmgrs = {}};
  options.rmgrs.set(static_cast<std::size_t>(Rmgr::kXlog));
  std::optional<Archive> wal;
  std::optional<RecordReader> reader;
  server.wal_end = server.applied;
  try {
    wal.emplace(ArchiveOptions{.paths = {server.path}});
    reader.emplace(*wal, std::move(options), pool);
    while (const auto chunk = reader->next()) {
      for (const RawRecord& record : chunk->records)
        server.checkpoints_ahead +=
            record.lsn > server.applied && is_checkpoint(xlog_op(record.info())) ? 1U : 0U;
    }
  } catch (const Error&) {
    if (!reader) return;
  }
  server.wal_end = reader->position();
}

// The title is "postgres: startup recovering SEGMENT waiting". A process is this server's if it works in
// this folder, which holds for one in a container too.
bool startup_process_waits(const fs::path& root) {
  std::error_code unreadable;
  for (const fs::directory_entry& process : fs::directory_iterator("/proc", unreadable)) {
    if (!fs::equivalent(process.path() / "cwd", root, unreadable)) continue;
    std::string title;
    std::getline(std::ifstream(process.path() / "cmdline"), title, '\0');
    if (title.find(" startup ") != std::string::npos && trim(title).ends_with(" waiting")) return true;
  }
  return false;
}

DataDirectory read_position(const fs::path& root, const Major& major, ThreadPool& pool) {
  using State = ControlFile::State;
  const ControlFile control = parse_control_file(to_bytes(read_file(root / "global/pg_control")), major);
  DataDirectory server{.path = root,
                       .system_id = control.system_id,
                       .segment_size = control.segment_size,
                       .recovers = true,
                       .is_backup = fs::exists(root / "backup_label"),
                       .timeline = std::max(control.checkpoint.timeline, control.min_recovery_timeline),
                       .redo = control.checkpoint.redo,
                       .applied = std::max(control.checkpoint_location, control.min_recovery_point)};
  if (server.is_backup) {
    const BackupLabel label = parse_backup_label(read_file(root / "backup_label"));
    server.timeline = label.timeline;
    server.applied = label.start;
  }
  read_own_wal(server, pool);
  if (!server.is_backup && control.state != State::kInArchiveRecovery &&
      control.state != State::kShutDownInRecovery) {
    server.applied = server.wal_end;  // a primary changes its data as it writes WAL
    server.checkpoints_ahead = 0;
    server.recovers = fs::exists(root / "standby.signal") || fs::exists(root / "recovery.signal");
  }
  return server;
}

}  // namespace

DataDirectory read_data_directory(const std::string& path, ThreadPool& pool) {
  const fs::path root = path;
  if (!fs::exists(root / "global/pg_control")) {
    throw Error(fmt::format("\"{}\" is not a data directory: it has no global/pg_control", path),
                "Give the folder that `SHOW data_directory` names.");
  }
  try {
    const Major& major = parse_version_file(read_file(root / "PG_VERSION"));
    DataDirectory server = read_position(root, major, pool);
    server.slots = read_slots(root / "pg_replslot", major);
    server.unarchived = read_unarchived(root / "pg_wal/archive_status");
    server.replay_waits = server.recovers && startup_process_waits(root);
    return server;
  } catch (Error& error) {
    error.locate(fmt::format("\"{}\"", path));
    throw;
  }
}

}  // namespace walsift
