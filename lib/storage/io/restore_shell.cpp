#include "storage/io/restore_shell.h"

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
#include <sstream>
#include <thread>
#include <vector>

#include "base/ascii.h"
#include "base/human.h"

namespace walsift {
namespace {

constexpr const char* kNoRestartPoint = "000000000000000000000000";
constexpr int kKilledStatus = 128 + SIGKILL;
constexpr auto kStopGrace = std::chrono::seconds(2);
constexpr auto kTimeToClearUp = std::chrono::milliseconds(200);
constexpr auto kSlowCall = std::chrono::seconds(20);
constexpr std::size_t kWatchedFolders = 256;

// These tools fetch ahead for a server that asks for one segment after the other. Here WAL-G would download
// ten segments a call that nobody reads, and pgBackRest's calls would empty each other's queue, and that of a
// standby on the same host.
constexpr std::array<std::string_view, 2> kNoPrefetch = {"WALG_DOWNLOAD_CONCURRENCY=1",
                                                         "PGBACKREST_ARCHIVE_ASYNC=n"};

// A private folder whose path means itself in a shell, however the command quotes it or does not.
std::string make_scratch_folder() {
  std::string path = std::filesystem::temp_directory_path();
  const auto is_plain = [](char c) {
    return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '/' || c == '_' || c == '-' ||
           c == '.';
  };
  if (!path.starts_with('/') || !std::ranges::all_of(path, is_plain)) path = "/tmp";
  path += "/walsift-restore-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw_system_error("create", path);
  return path;
}

void remove_scratch_folders(const std::deque<std::string>& paths) {
  std::error_code ignored;
  for (const std::string& path : paths) std::filesystem::remove_all(path, ignored);
}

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

std::vector<std::string> command_environment() {
  std::vector<std::string> variables(kNoPrefetch.begin(), kNoPrefetch.end());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const auto replaces = [&](std::string_view own) {
      return variable.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(kNoPrefetch, replaces)) variables.emplace_back(variable);
  }
  return variables;
}

// In a session of its own, it can be ended with all that it starts; but Ctrl-C no longer reaches it.
pid_t start_shell(std::string command, const File& output, bool own_session) {
  std::string shell = "/bin/sh", flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  std::vector<std::string> variables = command_environment();
  std::vector<char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(), [](std::string& text) { return text.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (own_session) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int failure =
      posix_spawn(&child, shell.c_str(), &actions, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  if (failure != 0) throw_system_error("run", shell);
  return child;
}

void end_session(pid_t leader) {
  ::kill(-leader, SIGTERM);
  std::this_thread::sleep_for(kTimeToClearUp);
  ::kill(-leader, SIGKILL);
  ::waitpid(leader, nullptr, 0);
}

std::string last_words(const File& output) {
  std::array<std::uint8_t, 600> bytes{};
  const std::uint64_t from = output.size() - std::min<std::uint64_t>(output.size(), bytes.size());
  std::string text(trim(as_text({bytes.data(), output.read_at(from, bytes)})));
  std::ranges::replace_if(text, is_space, ' ');
  return text;
}

std::string wording_of(const std::string& output) {
  std::istringstream words(output);
  std::string wording;
  for (std::string word; words >> word;) {
    if (word.find_first_of("0123456789/") == std::string::npos) wording += word;
  }
  return wording;
}

}  // namespace

RestoreShell::RestoreShell(std::string command, Patience patience)
    : command_(std::move(command)), patience_(std::move(patience)) {
  for (const char* placeholder : {"%f", "%p"}) {
    if (command_.find(placeholder) != std::string::npos) continue;
    throw UsageError(fmt::format("the restore command has no {}", placeholder),
                     "It must fetch the file named %f to the path %p, as in 'cp /archive/%f %p'.");
  }
}

RestoreShell::~RestoreShell() { remove_scratch_folders(used_folders_); }

RestoreShell::Outcome RestoreShell::run(const std::string& name) {
  if (is_out_of_grace()) throw WaitStopped(patience_.follow);
  const File output = File::temporary();
  const std::string folder = make_scratch_folder();
  const std::string path = folder + '/' + name;
  Outcome outcome;
  try {
    const bool may_be_ended = patience_.stop != nullptr;
    const auto status = wait_for(start_shell(substitute(command_, name, path), output, may_be_ended), name);
    outcome.status = status.value_or(kKilledStatus);
    outcome.output = status ? last_words(output) : "it was ended, as it seemed to hang";
    outcome.wording = wording_of(outcome.output);
    if (::access(path.c_str(), F_OK) == 0) {
      auto file = std::make_shared<File>(File::open(path));
      // A redirection makes the file before the command finds out that there is nothing to put in it.
      if (file->size() > 0 || (outcome.status == 0 && outcome.output.empty())) {
        outcome.file = {.path = name, .file = std::move(file)};
      }
    }
  } catch (const Error&) {
    remove_folder(folder);
    throw;
  }
  remove_folder(folder);
  return outcome;
}

std::optional<int> RestoreShell::wait_for(pid_t child, const std::string& name) {
  std::unique_lock lock(mutex_);
  const Clock::duration limit = patience_.call_limit;
  lock.unlock();
  for (const auto began = Clock::now();;) {
    int status = 0;
    const pid_t ended = ::waitpid(child, &status, WNOHANG);
    if (ended < 0) throw_system_error("wait for", "/bin/sh");
    if (ended == child) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (is_out_of_grace()) {
      end_session(child);
      throw WaitStopped(patience_.follow);
    }
    const Clock::duration spent = Clock::now() - began;
    if (patience_.follow && patience_.stop != nullptr && spent > limit) {
      end_session(child);
      lock.lock();
      patience_.call_limit = 2 * limit;
      return std::nullopt;
    }
    if (spent > kSlowCall) {
      slowness_.raise(fmt::format("the restore command has been busy with {} for {}", name,
                                  duration_text(std::chrono::duration<double>(spent).count())));
    }
    std::this_thread::sleep_for(std::clamp<Clock::duration>(spent / 16, std::chrono::microseconds(250),
                                                            std::chrono::milliseconds(50)));
  }
}

bool RestoreShell::is_out_of_grace() {
  if (!patience_.stop_requested()) return false;
  const std::lock_guard lock(mutex_);
  if (!stop_seen_) stop_seen_ = Clock::now();
  return Clock::now() - *stop_seen_ > kStopGrace;
}

// What a command leaves running can make its folder again, as WAL-G does if a wrapper turns its prefetch on.
void RestoreShell::remove_folder(const std::string& path) {
  const std::lock_guard lock(mutex_);
  used_folders_.push_back(path);
  remove_scratch_folders(used_folders_);
  if (used_folders_.size() > kWatchedFolders) used_folders_.pop_front();
}

}  // namespace walsift
