#include "inspect/explain/server_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "archive/input.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/json_depth.h"
#include "base/utf8.h"

namespace walsift {
namespace {

constexpr std::array<std::string_view, 6> kSeverities = {"LOG",   "ERROR",   "FATAL",
                                                         "PANIC", "WARNING", "DEBUG"};
constexpr std::array<std::string_view, 6> kParts = {"DETAIL",    "CONTEXT", "HINT",
                                                    "STATEMENT", "QUERY",   "LOCATION"};

// Columns of csvlog.
constexpr std::size_t kProcess = 3, kSeverity = 11, kMessage = 13, kDetail = 14, kContext = 18;

// An entry whose closing quote was lost must not swallow the rest of the log.
constexpr std::size_t kMaxEntrySize = std::size_t{16} << 20;

template <class Words>
bool is_one_of(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

std::vector<std::string> csv_fields(std::string_view text) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
      if (quoted && i > 0 && text[i - 1] == '"') fields.back() += '"';
    } else if (text[i] == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += text[i];
    }
  }
  return fields;
}

bool opens_csv_entry(std::string_view line) {
  if (!is_digit(line.front()) || static_cast<std::size_t>(std::ranges::count(line, ',')) < kMessage)
    return false;
  const auto fields = csv_fields(line);
  return fields.size() > kMessage && is_one_of(kSeverities, fields[kSeverity]);
}

// A log is in the encodings of the databases, but the JSON parser takes only UTF-8.
std::string as_utf8(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t size = utf8_character_size(text);
    clean += size == 0 ? "?" : text.substr(0, size);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return clean;
}

std::optional<LogEntry> json_entry(std::string_view line) {
  if (!line.starts_with('{') || !is_shallow_json(line)) return std::nullopt;
  const auto json = nlohmann::json::parse(as_utf8(line), nullptr, false);
  if (!json.is_object()) return std::nullopt;
  const auto text = [&](const char* key) {
    const auto found = json.find(key);
    if (found == json.end()) return std::string();
    return found->is_string() ? found->get<std::string>() : found->dump();
  };
  return LogEntry{text("pid"), text("message"), text("detail"), text("context"), text("error_severity")};
}

// PREFIX LABEL:  TEXT
struct LabelledLine {
  std::string_view prefix, label, text;
};

std::optional<LabelledLine> split_at_label(std::string_view line) {
  for (auto colon = line.find(": "); colon != std::string_view::npos; colon = line.find(": ", colon + 1)) {
    std::size_t start = colon;
    while (start > 0 && line[start - 1] >= 'A' && line[start - 1] <= 'Z') --start;
    const std::string_view label = line.substr(start, colon - start);
    if (is_one_of(kSeverities, label) || is_one_of(kParts, label)) {
      return LabelledLine{line.substr(0, start), label, trim(line.substr(colon + 1))};
    }
  }
  return std::nullopt;
}

// Nearly every log_line_prefix has [%p]. A second such number would be syslog's.
std::string process_in(std::string_view prefix) {
  for (auto close = prefix.rfind(']'); close != std::string_view::npos; close = prefix.rfind(']')) {
    prefix = prefix.substr(0, close);
    const std::string_view inside = prefix.substr(prefix.rfind('[') + 1);
    if (!inside.empty() && std::ranges::all_of(inside, is_digit)) return std::string(inside);
  }
  return {};
}

class LogParser {
 public:
  LogParser(const LogVisitor& visit, std::string origin) : visit_(visit), origin_(std::move(origin)) {}

  void feed(std::string_view text) {
    for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      try {
        take_line(line_.append(text.substr(0, end)));
      } catch (Error& error) {
        error.locate(origin_);
        throw;
      }
      line_.clear();
      text.remove_prefix(end + 1);
    }
    if (line_.size() < kMaxEntrySize) line_.append(text);
  }

  void finish() {
    feed("\n");
    if (!csv_.empty()) end_csv_entry();
    begin({});
  }

 private:
  void begin(LogEntry entry) {
    if (!entry_.message.empty() || !entry_.context.empty()) visit_(entry_);
    entry_ = std::move(entry);
    open_part_ = &entry_.message;
  }

  void end_csv_entry() {
    auto fields = csv_fields(csv_);
    fields.resize(kContext + 1);
    begin({fields[kProcess], fields[kMessage], fields[kDetail], fields[kContext], fields[kSeverity]});
    csv_.clear();
    in_quotes_ = false;
  }

  void take_line(std::string_view line) {
    if (csv_.empty()) line = without_byte_order_mark(line);  // logs may have been joined
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (trim(line).empty()) return;
    if (!csv_.empty() || opens_csv_entry(line)) {
      csv_.append(line).append(1, '\n');
      in_quotes_ ^= std::ranges::count(line, '"') % 2 != 0;
      if (!in_quotes_ || csv_.size() > kMaxEntrySize) end_csv_entry();
    } else if (line.starts_with('\t') && !entry_.message.empty()) {
      if (open_part_ != nullptr) open_part_->append(1, '\n').append(line.substr(1));
    } else if (auto entry = json_entry(trim(line))) {
      begin(std::move(*entry));
    } else if (const auto labelled = split_at_label(line)) {
      take_labelled(*labelled);
    } else {
      begin({.message = std::string(trim(line))});
    }
  }

  void take_labelled(const LabelledLine& line) {
    if (is_one_of(kSeverities, line.label)) {
      begin({.process = process_in(line.prefix),
             .message = std::string(line.text),
             .severity = std::string(line.label)});
      return;
    }
    open_part_ = line.label == "DETAIL"    ? &entry_.detail
                 : line.label == "CONTEXT" ? &entry_.context
                                           : nullptr;
    if (open_part_ != nullptr) *open_part_ = line.text;
  }

  const LogVisitor& visit_;
  std::string origin_, line_, csv_;
  bool in_quotes_ = false;
  LogEntry entry_;
  std::string* open_part_ = nullptr;  // what a line that begins with a tab continues
};

}  // namespace

void parse_log(std::string_view text, const LogVisitor& visit) {
  LogParser parser(visit, "the message");
  parser.feed(text);
  parser.finish();
}

void read_log(const std::string& path, const LogVisitor& visit) {
  LogParser parser(visit, fmt::format("\"{}\"", path));
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    constexpr std::size_t kBlock = std::size_t{256} << 10;
    Input input({.path = path});
    Buffer block;
    while (const std::size_t count = input.read({block.prepare(kBlock), kBlock})) {
      parser.feed(as_text({block.data(), count}));
    }
  } else {
    parser.feed(read_file(path));
  }
  parser.finish();
}

}  // namespace walsift
