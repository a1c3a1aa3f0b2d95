// How far the tables of an export are, for people and for programs. Reading it disturbs no run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sink/export/manifest.h"

namespace walsift {

struct TableStatus {
  enum class State : std::uint8_t { kCurrent, kLoading, kAwaitsReload, kSetAside };

  ExportedTable table;
  State state = State::kCurrent;
  std::optional<Lsn> position;  // every commit before this is in its rows; none while it lacks some
  std::string reason, remedy;
};

struct FolderStatus {
  std::string path, database;
  std::optional<Position> position;  // none before the first checkpoint
  Timestamp written = 0;             // the time of the last one
  std::string trouble;               // what stopped this database among several
  std::vector<TableStatus> tables;

  bool is_sound() const;
};

// One for an export, or one for each database of an export of several.
std::vector<FolderStatus> read_status(const std::string& folder);

std::string status_text(const std::vector<FolderStatus>& exports);
std::string status_json(const std::vector<FolderStatus>& exports);

}  // namespace walsift
