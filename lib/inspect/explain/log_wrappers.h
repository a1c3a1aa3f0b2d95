// Unwraps logs as platforms save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "inspect/explain/server_log.h"

// What platforms put around a server's log: JSON, the prefixes of container runtimes, and colours.

namespace walsift {

// A stretch of the log as the server wrote it.
struct WrappedText {
  std::string text;
  bool partial = false;  // the next one continues its last line
};
using LogPiece = std::variant<LogEntry, WrappedText>;

// The log in a JSON value, oldest first. Nothing if `text` is not JSON.
std::optional<std::vector<LogPiece>> unwrap_json(std::string_view text);

// TIME stdout|stderr F|P TEXT, as in a Kubernetes node's /var/log/pods.
std::optional<WrappedText> unwrap_cri(std::string_view line);

std::string without_colours(std::string_view line);
// Web pages and chats respell spaces as no-break ones. Quoted names and the values in a detail are left
// alone.
std::string with_plain_spaces(std::string line);

}  // namespace walsift
