#include "base/log.h"

#include <fmt/chrono.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/json_text.h"
#include "base/terminal.h"

namespace walsift {
namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<LogFormat> chosen_log_format = LogFormat::kSilent;
thread_local std::string logged_database;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

struct LogLine {
  std::string_view level, event, text, hint;
  std::string_view plain_label;  // empty for none
  Color color = Color::kDim;
};

std::string log_time() {
  const auto now = std::chrono::system_clock::now();
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(second)),
                     std::chrono::duration_cast<std::chrono::milliseconds>(now - second).count());
}

std::string json_log_line(const LogLine& line, const LogFields& fields) {
  Buffer out;
  const auto add = [&out](std::string_view name, std::string_view value) {
    out.append(out.empty() ? "{" : ",");
    append_json_string(out, name);
    out.append(":");
    append_json_string(out, value);
  };
  add("time", log_time());
  add("level", line.level);
  add("event", line.event);
  if (!logged_database.empty()) add("database", logged_database);
  add("message", line.text);
  if (!line.hint.empty()) add("hint", line.hint);
  for (const LogField& field : fields) add(field.name, field.value);
  return std::string(out.text()) + "}\n";
}

std::string text_log_line(const LogLine& line, bool has_time) {
  const Palette palette(Stream::kError);
  const std::string time = has_time ? log_time() + ' ' : "";
  const std::string label = has_time ? fmt::format("{}:", line.level) : std::string(line.plain_label);
  std::string text = time;
  if (!label.empty()) text += palette.paint(line.color, label) + ' ';
  if (!logged_database.empty()) text += fmt::format("[{}] ", printable(logged_database));
  text += printable(line.text) + '\n';
  if (!line.hint.empty())
    text += fmt::format("{}{} {}\n", time, palette.paint(Color::kCyan, "hint:"), printable(line.hint));
  // An event may come while a progress bar is shown.
  return has_time && is_terminal(Stream::kError) ? "\r\x1b[K" + text : text;
}

// One write keeps the lines of several threads apart. A failure has nowhere to be reported.
void write_log_line(const LogLine& line, const LogFields& fields = {}) {
  const LogFormat format = log_format();
  if (format == LogFormat::kSilent) return;
  const std::string text = format == LogFormat::kJson ? json_log_line(line, fields)
                                                      : text_log_line(line, format == LogFormat::kText);
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

}  // namespace

void set_log_format(LogFormat format) { chosen_log_format = format; }

LogFormat log_format() { return chosen_log_format; }

void log_info(std::string_view event, std::string_view text, const LogFields& fields) {
  if (log_format() != LogFormat::kPlain) write_log_line({"info", event, text}, fields);
}

void log_warning(std::string_view event, std::string_view text, const LogFields& fields) {
  write_log_line({"warning", event, text, {}, "warning:", Color::kYellow}, fields);
}

void log_note(std::string_view text) { write_log_line({"info", "note", text}); }

void log_error(const std::exception& error) {
  const auto* const own = dynamic_cast<const Error*>(&error);
  const std::string text = own != nullptr ? own->summary() : error.what();
  const std::string hint = own != nullptr ? own->remedy() : "";
  write_log_line({"error", "failure", text, hint, "walsift:", Color::kRed});
}

LogScope::LogScope(std::string database) : outer_(std::exchange(logged_database, std::move(database))) {}

LogScope::~LogScope() { logged_database = std::move(outer_); }

std::string LogScope::current() { return logged_database; }

}  // namespace walsift
