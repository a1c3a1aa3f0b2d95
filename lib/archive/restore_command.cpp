#include "archive/restore_command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "base/ascii.h"

namespace walsift {
namespace {

// Readers go over the same WAL more than once. This much of it waits for them in nameless files.
constexpr std::uint64_t kKeptBytes = std::uint64_t{1} << 30;
constexpr std::size_t kKeptFiles = 128;

constexpr int kLastOrdinaryStatus = 125;  // above it: not executable, not found, or killed
constexpr const char* kImpossibleSegment = "7FFFFFFE7FFFFFFE00000001";
constexpr const char* kNoRestartPoint = "000000000000000000000000";

// A private folder whose path means itself in a shell, however the command quotes it or does not.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path()) {
    const auto is_plain = [](char c) {
      return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '/' || c == '_' || c == '-' ||
             c == '.';
    };
    if (!path_.starts_with('/') || !std::ranges::all_of(path_, is_plain)) path_ = "/tmp";
    path_ += "/walsift-restore-XXXXXX";
    if (::mkdtemp(path_.data()) == nullptr) throw_system_error("create", path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string substitute(std::string_view command, const std::string& name, const std::string& path) {
  std::string text;
  while (!command.empty()) {
    if (consume(command, "%f")) {
      text += name;
    } else if (consume(command, "%p")) {
      text += path;
    } else if (consume(command, "%r")) {
      text += kNoRestartPoint;
    } else {
      text += command.front();
      command.remove_prefix(command.starts_with("%%") ? 2 : 1);
    }
  }
  return text;
}

int run_shell(std::string command, const File& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDERR_FILENO);
  std::string shell = "/bin/sh", flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, shell.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  if (failure != 0) throw_system_error("run", shell);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_system_error("wait for", shell);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string last_words(const File& output) {
  std::array<std::uint8_t, 600> bytes{};
  const std::uint64_t from = output.size() - std::min<std::uint64_t>(output.size(), bytes.size());
  std::string text(trim(as_text({bytes.data(), output.read_at(from, bytes)})));
  std::ranges::replace_if(text, is_space, ' ');
  return text;
}

}  // namespace

RestoreCommand::RestoreCommand(std::string command) : command_(std::move(command)) {
  for (const char* placeholder : {"%f", "%p"}) {
    if (command_.find(placeholder) != std::string::npos) continue;
    throw UsageError(fmt::format("the restore command has no {}", placeholder),
                     "It must fetch the file named %f to the path %p, as in 'cp /archive/%f %p'.");
  }
}

RestoreCommand::Outcome RestoreCommand::run(const std::string& name) const {
  const ScratchFolder folder;
  const std::string path = folder.path() + '/' + name;
  const File output = File::temporary();
  Outcome outcome{.status = run_shell(substitute(command_, name, path), output)};
  outcome.output = last_words(output);
  if (::access(path.c_str(), F_OK) == 0) {
    auto file = std::make_shared<File>(File::open(path));
    // A redirection makes the file before the command finds out that there is nothing to put in it.
    if (file->size() > 0 || (outcome.status == 0 && outcome.output.empty())) {
      outcome.file = {.path = name, .file = std::move(file)};
    }
  }
  return outcome;
}

// Tools do not agree on the status that means "no such file", so the command is asked for one.
int RestoreCommand::status_of_absence() {
  std::call_once(absence_probed_, [&] {
    const Outcome outcome = run(kImpossibleSegment);
    if (outcome.status == 0 && outcome.file) {
      throw Error("the restore command succeeds even for a file that does not exist",
                  "Make it exit with a status other than 0 then, as a server also demands.");
    }
    status_of_absence_ = outcome.status;
  });
  return status_of_absence_;
}

std::optional<FileExtent> RestoreCommand::fetch(const std::string& name) {
  {
    const std::lock_guard lock(mutex_);
    const auto kept = std::ranges::find(recent_, name, &FileExtent::path);
    if (kept != recent_.end()) return *kept;
  }
  const Outcome outcome = run(name);
  if (outcome.status > kLastOrdinaryStatus) fail(name, outcome);
  const int absent = status_of_absence();
  if (outcome.file
          ? outcome.status != 0
          : outcome.status != absent || outcome.output.find("Permission denied") != std::string::npos) {
    fail(name, outcome);
  }

  const std::lock_guard lock(mutex_);
  if (!outcome.file) {
    last_complaint_ = outcome.output;
    return std::nullopt;
  }
  last_fetched_ = name;
  recent_.push_back(*outcome.file);
  const std::uint64_t size = outcome.file->file->size();
  while (recent_.size() > kKeptFiles || recent_.size() * size > kKeptBytes) recent_.pop_front();
  return outcome.file;
}

void RestoreCommand::check_alive() {
  std::unique_lock lock(mutex_);
  const std::string name = last_fetched_;
  lock.unlock();
  if (name.empty()) return;
  const Outcome outcome = run(name);
  if (outcome.status != 0 || !outcome.file) fail(name, outcome);
}

std::string RestoreCommand::last_complaint() {
  const std::lock_guard lock(mutex_);
  return last_complaint_;
}

void RestoreCommand::fail(const std::string& name, const Outcome& outcome) {
  throw Error(fmt::format("the restore command failed for {} with status {}{}{}", name, outcome.status,
                          outcome.output.empty() ? "" : ": ", outcome.output),
              "This is not the end of the archive. Run the command by hand to see what it needs.");
}

}  // namespace walsift
