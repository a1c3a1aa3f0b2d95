// The troubles of a server that no WAL mends.
#pragma once

#include <deque>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

#include "inspect/explain/clues.h"

namespace walsift {

// Something that holds a server up, whatever WAL the archive has.
struct Stop {
  Clue clue;
  bool retried = false;              // the process has started again, and the log does not say how that went
  bool understood = false;           // of a crash: its message is a clue too, and so has a verdict of its own
  std::vector<std::string> earlier;  // the messages that led up to it
};

using Stops = std::map<Clue::Kind, Stop>;

// Follows a log, and forgets each stop once the server has gone on.
class StopTracker {
 public:
  void add(const LogEntry& entry, const std::optional<Clue>& clue);
  const Stops& open() const { return open_; }

 private:
  // One start of streaming, and how often streaming from there has broken off.
  struct Stream {
    std::string process;
    std::pair<Timeline, Lsn> start;
    std::optional<LogTime> time;
    bool flowing = false;
    std::size_t breaks = 0;
  };

  void note_clue(const Clue& clue, const LogEntry& entry);
  void note_stop(const Clue& clue);
  void note_streaming(const Clue& clue, const LogEntry& entry);
  void note_rewind_failure(Clue clue);
  void note_fatal(const LogEntry& entry, bool understood);
  void note_startup_exit(const Clue& exit);
  void note_restart();
  void forget(std::initializer_list<Clue::Kind> kinds);

  Stops open_;
  std::deque<Stop> fatals_;           // the newest first; one may turn out to be the startup process's
  std::string postmaster_, startup_;  // their process ids
  bool is_down_ = false;
  Stream stream_;
  std::optional<Lsn> redo_start_;
  std::optional<Clue> target_, divergence_;
};

}  // namespace walsift
