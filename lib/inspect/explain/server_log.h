// Splits a server's log, in any of its formats, into entries.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace walsift {

// The server's wall clock. Its zone is ignored, so only differences mean anything.
using LogTime = std::chrono::sys_seconds;

// One message of a server, with the lines that belong to it.
struct LogEntry {
  std::string process;  // its id, if the log shows it
  std::string message, detail, context;
  std::string severity;  // empty if the line has none
  std::string statement;
  std::string backend;  // backend_type, in csvlog and jsonlog
  std::optional<LogTime> time;

  bool is_error() const { return severity == "ERROR" || severity == "FATAL" || severity == "PANIC"; }
  // A message that was pasted without its level is taken at its word.
  bool may_be_error() const { return is_error() || severity.empty(); }
};

using LogVisitor = std::function<void(const LogEntry&)>;

// The first "2026-01-05 10:00:00" in `text`.
std::optional<LogTime> find_log_time(std::string_view text);

// Both take stderr with any line prefix, csvlog and jsonlog, bare or in the wrappers of log_wrappers.h, and
// tell them apart line by line. A line in none of these forms is a message by itself. The file may be
// compressed, or else a pipe.
void read_log(const std::string& path, const LogVisitor& visit);
// For pasted text, in which such a line continues a message that has a level.
void parse_log(std::string_view text, const LogVisitor& visit);

}  // namespace walsift
