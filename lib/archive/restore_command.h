#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "archive/input.h"

namespace walsift {

class MissingFileError : public Error {
 public:
  using Error::Error;
};

// Fetches files with the user's shell command, as a server's restore_command does. Any thread may use it.
class RestoreCommand {
 public:
  explicit RestoreCommand(std::string command);

  // Nothing if the archive has no such file. A command that fails in any other way is an Error.
  std::optional<FileExtent> fetch(const std::string& name);
  // Throws unless a file that was there before can be fetched again: only then is "no such file" believed.
  void check_alive();
  // What the command last said of a file that it did not deliver.
  std::string last_complaint();

 private:
  struct Outcome {
    int status = 0;  // as a shell reports it
    std::optional<FileExtent> file;
    std::string output;
  };

  Outcome run(const std::string& name) const;
  int status_of_absence();
  [[noreturn]] static void fail(const std::string& name, const Outcome& outcome);

  std::string command_;
  std::once_flag absence_probed_;
  int status_of_absence_ = 0;

  std::mutex mutex_;
  std::deque<FileExtent> recent_;
  std::string last_fetched_, last_complaint_;
};

}  // namespace walsift
