#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace walsift {

// One message of a server, with the lines that belong to it.
struct LogEntry {
  std::string process;  // its id, if the log shows it
  std::string message, detail, context;
  std::string severity;  // empty if the line has none
};

using LogVisitor = std::function<void(const LogEntry&)>;

// Both take stderr with any line prefix, csvlog and jsonlog, and tell them apart line by line. A line in none
// of these forms is a message by itself.
void parse_log(std::string_view text, const LogVisitor& visit);
// The file may be compressed, or else a pipe.
void read_log(const std::string& path, const LogVisitor& visit);

}  // namespace walsift
