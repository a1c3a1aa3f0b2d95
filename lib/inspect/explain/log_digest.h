#pragma once

#include <map>
#include <vector>

#include "inspect/explain/clues.h"

namespace walsift {

// What a server has not got past by the end of its log.
struct Trouble {
  Clue clue;                    // the one that tells most
  std::optional<Lsn> position;  // its own, or else the last that the log gave
  Timeline timeline = 0;        // likewise
  std::vector<std::string> messages;
  bool repeated = false;
  bool streams_again = false;
  Timeline new_timeline = 0;  // if the recovery has ended
  std::string subscription;   // of a conflict, if the log names it
};

// Follows a log, and forgets each trouble once the server has got past it.
class LogDigest {
 public:
  explicit LogDigest(std::uint32_t segment_size) : segment_size_(segment_size) {}

  void add(const LogEntry& entry);
  void forget_lost_slot() { open_.erase(Clue::Kind::kSlotLost); }

  bool understood_any() const { return understood_any_; }
  std::optional<Trouble> trouble() const;

 private:
  void note_progress(const Clue& clue, Lsn position);
  void note_trouble(const Clue& clue, std::optional<Lsn> position);
  void forget_troubles_before(Lsn position);

  std::uint32_t segment_size_;
  bool understood_any_ = false;
  std::map<Clue::Kind, Trouble> open_;
  std::optional<Lsn> position_;
  bool redo_done_ = false;
  Timeline timeline_ = 0;
  std::pair<Timeline, Lsn> furthest_fetch_;
  bool reached_target_ = false, streams_again_ = false;
  std::map<std::string, std::string> subscriptions_;  // by process
};

}  // namespace walsift
