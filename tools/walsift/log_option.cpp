#include "log_option.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/log.h"

namespace walsift {
namespace {

bool log_format_was_given = false;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

LogFormat parse_log_format(const std::string& word) {
  if (word == "plain") return LogFormat::kPlain;
  if (word == "text") return LogFormat::kText;
  if (word == "json") return LogFormat::kJson;
  throw UsageError(fmt::format("--log takes text, json or plain, not \"{}\"", word));
}

}  // namespace

void add_log_option(Command& command) {
  const auto take = [](const std::string& word) {
    set_log_format(parse_log_format(word));
    log_format_was_given = true;
  };
  command.option("--log", "FORMAT", take,
                 "text or json: a line with its time for each event; plain: only warnings and the summary "
                 "(default: text with --follow, else plain)");
}

void prefer_timed_log() {
  if (!log_format_was_given) set_log_format(LogFormat::kText);
}

}  // namespace walsift
