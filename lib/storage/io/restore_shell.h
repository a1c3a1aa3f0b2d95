// The shell that runs a restore command.
#pragma once

#include <sys/types.h>

#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "storage/io/input.h"
#include "storage/io/patience.h"

namespace walsift {

// Runs the user's restore command for one file, and leaves nothing of it in $TMPDIR. It does not judge the
// outcome. Any thread may use it.
class RestoreShell {
 public:
  struct Outcome {
    int status = 0;  // as a shell reports it
    std::optional<FileExtent> file;
    std::string output;   // the last of it
    std::string wording;  // the same without what differs from call to call: names, paths, numbers
  };

  RestoreShell(std::string command, Patience patience);
  RestoreShell(const RestoreShell&) = delete;
  RestoreShell& operator=(const RestoreShell&) = delete;
  ~RestoreShell();

  // Throws WaitStopped a moment after that was requested, which lets a command that works finish a
  // transaction.
  Outcome run(const std::string& name);

 private:
  using Clock = Patience::Clock;

  // Nothing if it took too long.
  std::optional<int> wait_for(pid_t child, const std::string& name);
  bool is_out_of_grace();
  void remove_folder(const std::string& path);

  std::string command_;
  Patience patience_;
  Alarm slowness_{patience_};

  std::mutex mutex_;
  std::optional<Clock::time_point> stop_seen_;
  std::deque<std::string> used_folders_;
};

}  // namespace walsift
