#include "inspect/explain/server_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"
#include "inspect/explain/log_wrappers.h"
#include "storage/io/input.h"

namespace walsift {
namespace {

constexpr std::array<std::string_view, 8> kSeverities = {"LOG",     "ERROR", "FATAL",  "PANIC",
                                                         "WARNING", "DEBUG", "NOTICE", "INFO"};
constexpr std::array<std::string_view, 6> kParts = {"DETAIL",    "CONTEXT", "HINT",
                                                    "STATEMENT", "QUERY",   "LOCATION"};

// Columns of csvlog.
constexpr std::size_t kProcess = 3, kSeverity = 11, kMessage = 13, kDetail = 14, kContext = 18,
                      kStatement = 19, kBackend = 23;

// An entry whose closing quote was lost must not swallow the rest of the log.
constexpr std::size_t kMaxEntrySize = std::size_t{16} << 20;
constexpr std::size_t kMaxWrappers = 4, kMaxStrays = 100;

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
  if (const auto key = prefix.rfind("pid="); key != std::string_view::npos) {
    const std::string_view rest = prefix.substr(key + 4);
    return std::string(rest.substr(0, rest.find_first_not_of("0123456789")));
  }
  for (auto close = prefix.rfind(']'); close != std::string_view::npos; close = prefix.rfind(']')) {
    prefix = prefix.substr(0, close);
    const std::string_view inside = prefix.substr(prefix.rfind('[') + 1);
    if (!inside.empty() && std::ranges::all_of(inside, is_digit)) return std::string(inside);
  }
  return {};
}

// log_error_verbosity = verbose puts the SQLSTATE first.
std::string_view without_state(std::string_view message) {
  const bool has_state = message.find(": ") == 5 && std::ranges::any_of(message.substr(0, 5), is_digit);
  return has_state ? message.substr(7) : message;
}

// A server begins each further line of a message with a tab. A platform may put its prefix before that, and
// rsyslog and journalctl respell it.
std::optional<std::string_view> continuation_in(std::string_view line, std::size_t prefix_size) {
  if (consume(line, "\t")) return line;
  for (const std::string_view mark : {" \t", " #011", "]:         "}) {
    const std::size_t at = line.substr(0, prefix_size).find(mark);
    if (at != std::string_view::npos) return line.substr(at + mark.size());
  }
  return std::nullopt;
}

// Puts entries together from lines.
class EntryParser {
 public:
  EntryParser(const LogVisitor& visit, bool pasted) : visit_(visit), pasted_(pasted) {}

  void take_line(std::string_view line, std::size_t depth) {
    if (csv_.empty()) line = without_byte_order_mark(line);  // logs may have been joined
    if (trim(line).empty()) return;
    if (!csv_.empty() && depth == csv_depth_) {
      take_csv(line, depth);
    } else if (const auto inner = depth < kMaxWrappers ? unwrap_cri(line) : std::nullopt) {
      take_text(*inner, depth + 1);
    } else if (opens_csv_entry(line)) {
      take_csv(line, depth);
    } else {
      take_stderr(with_plain_spaces(without_colours(line)), depth);
    }
  }

  bool take_json(std::string_view text, std::size_t depth) {
    auto pieces = depth < kMaxWrappers ? unwrap_json(text) : std::nullopt;
    if (!pieces) return false;
    for (LogPiece& piece : *pieces) {
      if (auto* const entry = std::get_if<LogEntry>(&piece)) {
        begin(std::move(*entry));
      } else {
        take_text(std::get<WrappedText>(piece), depth + 1);
      }
    }
    return true;
  }

  void take_text(const WrappedText& wrapped, std::size_t depth) {
    std::string& held = partial_.at(depth).append(wrapped.text);
    if (wrapped.partial && held.size() < kMaxEntrySize) return;
    const std::string text = std::exchange(held, {});
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      take_line(line, depth);
    }
  }

  bool in_csv_entry() const { return !csv_.empty(); }

  void finish() {
    for (std::size_t depth = 1; depth <= kMaxWrappers; ++depth) take_text({}, depth);
    if (!csv_.empty()) end_csv_entry();
    begin({});
  }

 private:
  void begin(LogEntry entry) {
    if (!entry_.message.empty() || !entry_.context.empty()) visit_(entry_);
    for (std::string& stray : strays_) visit_({.message = std::move(stray)});
    strays_.clear();
    entry_ = std::move(entry);
    open_part_ = &entry_.message;
  }

  void take_csv(std::string_view line, std::size_t depth) {
    csv_depth_ = depth;
    csv_.append(line).append(1, '\n');
    in_quotes_ ^= std::ranges::count(line, '"') % 2 != 0;
    if (!in_quotes_ || csv_.size() > kMaxEntrySize) end_csv_entry();
  }

  void end_csv_entry() {
    auto fields = csv_fields(trim(csv_));
    fields.resize(kBackend + 1);
    begin({fields[kProcess], fields[kMessage], fields[kDetail], fields[kContext], fields[kSeverity],
           fields[kStatement], fields[kBackend], find_log_time(fields.front())});
    csv_.clear();
    in_quotes_ = false;
  }

  void take_stderr(std::string_view line, std::size_t depth) {
    const auto labelled = split_at_label(line);
    const std::size_t prefix_size = labelled ? labelled->prefix.size() : line.size();
    const std::size_t brace = line.substr(0, prefix_size).find('{');
    const auto continued = continuation_in(line, std::min(prefix_size, brace));
    if (continued && !entry_.message.empty()) {
      continue_part('\n', *continued);
    } else if (brace != std::string_view::npos &&
               take_json(line.substr(trim(line.substr(0, brace)) == "[" ? 0 : brace), depth)) {
      return;
    } else if (labelled) {
      take_labelled(*labelled);
    } else {
      take_stray(trim(line));
    }
  }

  void continue_part(char separator, std::string_view text) {
    if (open_part_ != nullptr && open_part_->size() < kMaxEntrySize)
      open_part_->append(1, separator).append(text);
  }

  // It may be another program's, or have lost its tab, so the entry stays open for the parts that follow.
  void take_stray(std::string_view line) {
    if (entry_.severity.empty() || strays_.size() == kMaxStrays) {
      begin({.message = std::string(line)});
    } else if (pasted_ && line.find("pg_rewind: ") == std::string_view::npos) {
      continue_part(' ', line);
    } else {
      strays_.emplace_back(line);
    }
  }

  void take_labelled(const LabelledLine& line) {
    if (is_one_of(kSeverities, line.label)) {
      begin({.process = process_in(line.prefix),
             .message = std::string(without_state(line.text)),
             .severity = std::string(line.label),
             .time = find_log_time(line.prefix)});
      return;
    }
    open_part_ = line.label == "DETAIL"      ? &entry_.detail
                 : line.label == "CONTEXT"   ? &entry_.context
                 : line.label == "STATEMENT" ? &entry_.statement
                                             : nullptr;
    if (open_part_ != nullptr) *open_part_ = line.text;
  }

  const LogVisitor& visit_;
  bool pasted_;
  std::array<std::string, kMaxWrappers + 1> partial_;  // by the number of wrappers around it
  std::string csv_;
  std::size_t csv_depth_ = 0;
  bool in_quotes_ = false;
  LogEntry entry_;
  std::string* open_part_ = nullptr;  // what a line that begins with a tab continues
  std::vector<std::string> strays_;
};

// Cuts a file into lines, and gathers those of JSON that is printed with indents.
class LogParser {
 public:
  LogParser(const LogVisitor& visit, std::string origin, bool pasted)
      : entries_(visit, pasted), origin_(std::move(origin)) {}

  void feed(std::string_view text) {
    for (auto end = text.find_first_of("\r\n"); end != std::string_view::npos;
         end = text.find_first_of("\r\n")) {
      line_.append(text.substr(0, end));
      if (text[end] == '\r' && is_within_statement()) {
        line_ += '\r';
      } else {
        ends_with_feeds_ = text[end] == '\n';
        end_line();
      }
      text.remove_prefix(end + 1);
    }
    // One line may be a whole document.
    if (line_.size() < kMaxEntrySize || line_.starts_with('{') || line_.starts_with('[')) line_.append(text);
  }

  void finish() {
    end_line();
    end_document();
    entries_.finish();
  }

 private:
  // A server does not escape a carriage return in a user's SQL, and what follows one there is no message.
  bool is_within_statement() const {
    constexpr std::size_t kLongestPrefix = 400;
    const std::string head = without_colours(std::string_view(line_).substr(0, kLongestPrefix));
    return ends_with_feeds_ &&
           (continuation_in(head, head.size()) || head.find("STATEMENT:  ") != std::string_view::npos ||
            head.find(" statement: ") != std::string_view::npos);
  }

  void end_line() {
    try {
      if (!line_.empty()) take_line(std::string_view(line_).substr(0, line_.find_last_not_of('\r') + 1));
    } catch (Error& error) {
      error.locate(origin_);
      throw;
    }
    line_.clear();
  }

  void take_line(std::string_view line) {
    const bool closes = line == "}" || line == "]";
    if (!document_.empty() && (closes || line.empty() || is_space(line.front()))) {
      document_.append(line).append(1, '\n');
      if (closes) end_document();
      return;
    }
    end_document();
    const std::string_view bare = entries_.in_csv_entry() ? "" : without_byte_order_mark(line);
    if (bare == "{" || bare == "[") {
      document_.append(bare).append(1, '\n');
    } else {
      entries_.take_line(line, 0);
    }
  }

  void end_document() {
    if (document_.empty()) return;
    std::string document = std::exchange(document_, {});
    if (!entries_.take_json(document, 0)) entries_.take_text({std::move(document)}, 0);
  }

  EntryParser entries_;
  std::string origin_, line_, document_;
  bool ends_with_feeds_ = false;
};

}  // namespace

std::optional<LogTime> find_log_time(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00 00:00:00";
  const auto fits = [](char shape, char c) {
    return shape == '0' ? is_digit(c) : c == shape || (shape == ' ' && c == 'T');
  };
  for (; text.size() >= kShape.size(); text.remove_prefix(1)) {
    if (!std::ranges::equal(kShape, text.substr(0, kShape.size()), fits)) continue;
    const auto pair = [&](std::size_t at) { return (text[at] - '0') * 10 + (text[at + 1] - '0'); };
    const std::chrono::sys_days day = std::chrono::year(pair(0) * 100 + pair(2)) / pair(5) / pair(8);
    return day + std::chrono::seconds(pair(11) * 3600 + pair(14) * 60 + pair(17));
  }
  return std::nullopt;
}

void parse_log(std::string_view text, const LogVisitor& visit) {
  LogParser parser(visit, "the message", true);
  parser.feed(text);
  parser.finish();
}

void read_log(const std::string& path, const LogVisitor& visit) {
  LogParser parser(visit, fmt::format("\"{}\"", path), false);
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
