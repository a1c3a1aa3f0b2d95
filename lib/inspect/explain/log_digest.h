// What a whole log says of a server's state.
#pragma once

#include <map>
#include <vector>

#include "inspect/explain/failures.h"
#include "inspect/explain/stops.h"

namespace walsift {

// What a server has not got past by the end of its log.
struct Trouble {
  Clue clue;                    // the one that tells most
  std::optional<Lsn> position;  // its own, or else the last that the log gave
  Timeline timeline = 0;        // likewise
  std::vector<std::string> messages;
  bool repeated = false;
  bool streams_again = false;
  bool outlasts_streaming = false;  // it came again at its place after streaming had begun, with no restart
  Timeline new_timeline = 0;        // if the recovery has ended
  std::size_t run = 0;              // how often the server had started when it was logged
};

// Follows a log, and forgets each trouble once the server has got past it.
class LogDigest {
 public:
  explicit LogDigest(std::uint32_t segment_size) : segment_size_(segment_size) {}

  void add(const LogEntry& entry);
  void forget_lost_slot() { open_.erase(Clue::Kind::kSlotLost); }

  bool understood_any() const { return understood_any_ || !failures().empty(); }
  // Whether the server's last run has opened, fetched WAL, replicated, or said where it stands.
  bool shows_state() const { return shows_state_; }
  bool is_streaming() const { return streaming_; }
  // A server asks for WAL, and makes a restartpoint, only where it has replayed to.
  Lsn replayed() const { return replayed_; }
  // For a recovery that has none and does not stream: how far it has come, with a clue that is no trouble.
  std::optional<Trouble> trouble() const;
  std::vector<Failure> failures() const { return failures_.open(); }
  const Stops& stops() const { return stops_.open(); }

 private:
  void note_progress(const Clue& clue, Lsn position);
  void note_trouble(const Clue& clue, std::optional<Lsn> position);
  void note_state(const Clue& clue);
  void note_working_slot(const Clue& clue);
  void note_open_for_writes();
  void forget_troubles_before(Lsn position);

  std::uint32_t segment_size_;
  bool understood_any_ = false, shows_state_ = false, streaming_ = false;
  std::map<Clue::Kind, Trouble> open_;
  StopTracker stops_;
  FailureTracker failures_;
  std::optional<Clue> last_fetch_;  // or the start of redo
  std::size_t run_ = 0;
  std::optional<Lsn> position_;
  Lsn replayed_;
  bool redo_done_ = false;
  Timeline timeline_ = 0;
  std::pair<Timeline, Lsn> furthest_fetch_;
  bool told_to_end_ = false;  // the recovery has reached its target, or was promoted
  bool streams_again_ = false;
};

}  // namespace walsift
