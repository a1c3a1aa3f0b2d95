// The lines that tell an operator what a run does: one for each event, on standard error, from any thread.
//
//   plain   warning: TEXT                                           (and no line for `log_info`)
//   text    2026-03-01T09:30:00.120Z warning: [DATABASE] TEXT
//   json    {"time":"...","level":"warning","event":"outage","database":"...","message":"TEXT",FIELDS...}
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace walsift {

enum class LogFormat : std::uint8_t { kSilent, kPlain, kText, kJson };

// For the whole process. Until it is called, nothing is written.
void set_log_format(LogFormat format);
LogFormat log_format();

// Only JSON shows fields, so the text must make sense without them.
struct LogField {
  std::string_view name;
  std::string value;
};
using LogFields = std::vector<LogField>;

// `event` is one of the words that docs/operating.md lists. The text is escaped here.
void log_info(std::string_view event, std::string_view text, const LogFields& fields = {});
void log_warning(std::string_view event, std::string_view text, const LogFields& fields = {});
// A line of a summary, which every format shows.
void log_note(std::string_view text);
// With its remedy, if it is an Error.
void log_error(const std::exception& error);

// While it lives, this thread's lines are about one of several databases.
class LogScope {
 public:
  explicit LogScope(std::string database);
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;
  ~LogScope();

  // For handing on to another thread. Empty outside any scope.
  static std::string current();

 private:
  std::string outer_;
};

}  // namespace walsift
