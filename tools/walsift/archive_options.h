// The options that say where the WAL is and how to read it.
#pragma once

#include "command_line.h"
#include "storage/archive/archive.h"

namespace walsift {

// What every command that reads WAL takes.
struct ArchiveArguments {
  ArchiveOptions archive;
  unsigned threads = 0;  // for ThreadPool
  bool no_cache = false;

  // Throws a UsageError if neither an ARCHIVE nor a restore command was given.
  ArchiveOptions required() const;
  bool given() const { return !archive.paths.empty() || !archive.restore_command.empty(); }
};

// An option's value from 1 to `max`, in decimal or as 0x and hexadecimal digits. Throws a UsageError.
std::uint64_t parse_count(std::string_view option, std::string_view text, std::uint64_t max);

// The ARCHIVE operands, and the options below.
void add_archive_arguments(Command& command, ArchiveArguments& arguments);
// --restore-command, --key-file, --system-id, --no-cache and --threads.
void add_archive_options(Command& command, ArchiveArguments& arguments);
// --timeline N, in decimal or as 0x and hexadecimal digits, or `latest`.
void add_timeline_option(Command& command, std::optional<Timeline>& timeline);

}  // namespace walsift
