#include "archive_options.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

#include "base/log.h"
#include "decode_options.h"

namespace walsift {
namespace {

constexpr std::uint64_t kMaxThreads = 1024;

// Empty if the user has no such folder.
std::string index_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables
  const char* const cache = std::getenv("XDG_CACHE_HOME");
  const char* const home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache != nullptr && *cache == '/') return fmt::format("{}/walsift/index", cache);
  return home != nullptr && *home == '/' ? fmt::format("{}/.cache/walsift/index", home) : "";
}

}  // namespace

std::uint64_t parse_count(std::string_view option, std::string_view text, std::uint64_t max) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const std::string_view digits = text.substr(hexadecimal ? 2 : 0);
  const char* const end = digits.data() + digits.size();
  std::uint64_t value = 0;
  if (std::from_chars(digits.data(), end, value, hexadecimal ? 16 : 10).ptr != end || value == 0 ||
      value > max) {
    throw UsageError(fmt::format("{} takes a number from 1 to {}, not \"{}\"", option, max, text));
  }
  return value;
}

ArchiveOptions ArchiveArguments::required() const {
  if (!given()) {
    throw UsageError("no ARCHIVE was given",
                     "Name a WAL archive's folder, a data directory, a tar file or segment files.");
  }
  ArchiveOptions options = archive;
  if (!no_cache) options.cache_folder = index_folder();
  return options;
}

void add_archive_arguments(Command& command, ArchiveArguments& arguments) {
  command.operands(
      "ARCHIVE", arguments.archive.paths,
      "Folders of WAL, backup repositories, s3:// URLs, data directories, tar files or segment files");
  add_archive_options(command, arguments);
}

void add_archive_options(Command& command, ArchiveArguments& arguments) {
  arguments.archive.hints.on_note = print_warning;
  arguments.archive.patience.warn = [](const std::string& text) { log_warning("outage", text); };
  command.option("--restore-command", "COMMAND", arguments.archive.restore_command,
                 "Fetch file %f to path %p with this shell command, as a server would");
  command.option("--key-file", "FILE", arguments.archive.key_file,
                 "Holds the passphrase or key of an encrypted repository");
  command.option(
      "--system-id", "ID",
      [&arguments](const std::string& text) {
        arguments.archive.system_id = parse_count("--system-id", text, UINT64_MAX);
      },
      "The cluster to read, if the archive holds several");
  command.flag("--no-cache", arguments.no_cache, "Neither use nor keep the WAL index in ~/.cache/walsift");
  command.option(
      "--threads", "N",
      [&arguments](const std::string& text) {
        arguments.threads = static_cast<unsigned>(parse_count("--threads", text, kMaxThreads));
      },
      "Threads to use (default: one per core)");
}

void add_timeline_option(Command& command, std::optional<Timeline>& timeline) {
  command.option(
      "--timeline", "N",
      [&timeline](const std::string& text) {
        if (text != "latest") timeline = static_cast<Timeline>(parse_count("--timeline", text, UINT32_MAX));
      },
      "Follow the path to this timeline (default: latest)");
}

}  // namespace walsift
