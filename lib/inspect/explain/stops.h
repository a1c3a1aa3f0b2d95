#pragma once

#include <deque>
#include <map>

#include "inspect/explain/clues.h"

namespace walsift {

// Something that holds a server up, whatever WAL the archive has.
struct Stop {
  Clue clue;
  bool retried = false;     // the process has started again, and the log does not say how that went
  bool understood = false;  // of a crash: its message is a clue too, and so has a verdict of its own
};

using Stops = std::map<Clue::Kind, Stop>;

// Follows a log, and forgets each stop once the server has gone on.
class StopTracker {
 public:
  void add(const LogEntry& entry, const std::optional<Clue>& clue);
  const Stops& open() const { return open_; }

 private:
  void note_fatal(const LogEntry& entry, bool understood);
  void note_startup_exit(const Clue& exit);
  void note_restart();
  void mark_retried(Clue::Kind kind);

  Stops open_;
  std::deque<Stop> fatals_;  // the newest first; one may turn out to be the startup process's
};

}  // namespace walsift
