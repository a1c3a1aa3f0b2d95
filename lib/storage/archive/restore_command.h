// Fetches WAL with the user's command.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/io/restore_shell.h"

namespace walsift {

// The restore command did not work.
class FetchError : public Interruption {
 public:
  using Interruption::Interruption;
};

// Fetches files with the user's shell command, as a server's restore_command does. Any thread may use it.
//
// Most commands answer alike to a file that is not there and to an outage. So an absence counts only if it is
// seen several times, each between two deliveries of a file that is known to exist: the witness. One outage
// cannot feign that. One that flaps could, in step with a fixed order of calls; so at the first sign of
// trouble a coin chooses between the file and the witness, and n deliveries of the witness with none of the
// file then have a chance of 2^-n, whatever the rhythm.
class RestoreCommand {
 public:
  using Names = std::vector<std::string>;

  // Pauses between failures, or rethrows the last of them.
  class Retry {
   public:
    explicit Retry(RestoreCommand& command) : command_(command) {}
    void after(const FetchError& failure);
    void reset();

   private:
    RestoreCommand& command_;
    unsigned failures_ = 0;
    Backoff pauses_{std::chrono::milliseconds(50), std::chrono::seconds(10)};
  };

  RestoreCommand(std::string command, Patience patience);

  // Nothing if the archive is proven to have no such file. Both answers are remembered.
  std::optional<FileExtent> fetch(const std::string& name);
  // One call, whatever is remembered. Nothing proves nothing; a plain failure is a FetchError.
  std::optional<FileExtent> peek(const std::string& name);
  // The same, but a failure is tried again.
  std::optional<FileExtent> ask(const std::string& name);
  // One of these files, which were just missed. Nothing is the proof that all of them are absent.
  std::optional<std::string> find_any(const Names& names);
  // The same with a single round, for a long list of guesses.
  std::optional<std::string> find_unlikely(const Names& names);
  // Fetches the witness once, or throws a FetchError.
  void show_working();
  // Throws if the command delivers what cannot exist.
  void check_honest();

  // From now on `ask` and `find_any` give up as they do when not following, or no longer do.
  void set_hurried(bool hurried);
  void tell(const FetchError& failure);
  // Whether there is a sign of trouble that no proof has cleared since.
  bool is_doubted() const;
  // Counts failures, and answers in unknown words.
  std::uint64_t oddities() const;
  // What the command last said of a file that it did not deliver.
  std::string last_complaint() const;

 private:
  using Outcome = RestoreShell::Outcome;

  void insist(const std::function<void()>& attempt);
  bool works(Retry& retry);
  std::optional<std::string> ask_each(const Names& names);
  std::optional<std::string> find_in_order(const Names& names);
  std::optional<std::string> find_at_random(const Names& names);
  void learn_absence();
  void reconsider_absence();
  void keep(const FileExtent& file);
  [[noreturn]] void fail(const std::string& name, const Outcome& outcome);

  Patience patience_;
  RestoreShell shell_;
  Alarm outage_{patience_};

  mutable std::mutex mutex_;
  std::deque<FileExtent> recent_;
  std::set<std::string> absent_;
  std::string witness_, last_complaint_;
  std::optional<int> status_of_absence_;
  std::set<std::string> wordings_, new_wordings_;  // of an absence: proven, and not yet
  std::uint64_t failures_ = 0, oddities_ = 0, mismatches_ = 0;
  bool doubted_ = false, hurried_ = false;
};

}  // namespace walsift
