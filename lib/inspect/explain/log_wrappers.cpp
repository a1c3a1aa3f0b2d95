#include "inspect/explain/log_wrappers.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/json_depth.h"
#include "base/utf8.h"

namespace walsift {
namespace {

using LogJson = nlohmann::json;

// Docker cuts a line into pieces of this size.
constexpr std::size_t kDockerPiece = 16384;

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

// journald gives text that is not printable UTF-8 as an array of bytes.
std::string scalar_text(const LogJson& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number()) return value.dump();
  std::string bytes;
  if (!value.is_array()) return bytes;
  for (const LogJson& byte : value) {
    if (byte.is_number_unsigned()) bytes += static_cast<char>(byte.get<std::uint8_t>());
  }
  return bytes;
}

std::string first_member(const LogJson& object, std::initializer_list<const char*> keys) {
  for (const char* const key : keys) {
    const auto found = object.find(key);
    if (found == object.end()) continue;
    if (std::string text = scalar_text(*found); !text.empty()) return text;
  }
  return {};
}

// jsonlog, or the columns of csvlog by name, as CloudNativePG has them.
LogEntry structured_entry(const LogJson& record) {
  return {.process = first_member(record, {"pid", "process_id"}),
          .message = first_member(record, {"message"}),
          .detail = first_member(record, {"detail"}),
          .context = first_member(record, {"context"}),
          .severity = first_member(record, {"error_severity"}),
          .statement = first_member(record, {"statement", "query"}),
          .backend = first_member(record, {"backend_type"}),
          .time = find_log_time(first_member(record, {"timestamp", "log_time"}))};
}

void collect_pieces(const LogJson& value, std::vector<LogPiece>& pieces);

// Queries of log stores often answer with the newest entry first.
void collect_in_order(const LogJson& list, std::vector<LogPiece>& pieces) {
  if (list.empty()) return;
  const auto stamp = [](const LogJson& item) {
    return first_member(item, {"timestamp", "@timestamp", "time", "ts"});
  };
  const bool backwards = stamp(list.front()) > stamp(list.back());
  for (std::size_t i = 0; i < list.size(); ++i)
    collect_pieces(list[backwards ? list.size() - 1 - i : i], pieces);
}

void collect_pieces(const LogJson& value, std::vector<LogPiece>& pieces) {
  if (value.is_array()) collect_in_order(value, pieces);
  if (!value.is_object()) return;
  if (value.contains("error_severity")) {
    pieces.emplace_back(structured_entry(value));
    return;
  }
  const std::size_t before = pieces.size();
  for (const char* const key :
       {"record", "jsonPayload", "properties", "events", "records", "entries", "_source"}) {
    if (const auto inner = value.find(key); inner != value.end()) collect_pieces(*inner, pieces);
    if (pieces.size() > before) return;
  }
  std::string text =
      first_member(value, {"log", "MESSAGE", "textPayload", "LogFileData", "line", "message", "msg", "body"});
  if (text.empty()) return;
  const bool partial = value.contains("log") && value.contains("stream") && text.size() == kDockerPiece &&
                       !text.ends_with('\n');
  pieces.emplace_back(WrappedText{std::move(text), partial});
}

}  // namespace

std::optional<std::vector<LogPiece>> unwrap_json(std::string_view text) {
  if (!is_shallow_json(text)) return std::nullopt;
  const LogJson json = LogJson::parse(as_utf8(text), nullptr, false);
  if (json.is_discarded()) return std::nullopt;
  std::vector<LogPiece> pieces;
  collect_pieces(json, pieces);
  return pieces;
}

std::optional<WrappedText> unwrap_cri(std::string_view line) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || !is_digit(line.front())) return std::nullopt;
  line.remove_prefix(space);
  if (!consume(line, " stdout ") && !consume(line, " stderr ")) return std::nullopt;
  const bool partial = consume(line, "P ");
  if (!partial && !consume(line, "F ")) return std::nullopt;
  return WrappedText{std::string(line), partial};
}

std::string without_colours(std::string_view line) {
  std::string plain;
  for (auto escape = line.find("\x1b["); escape != std::string_view::npos; escape = line.find("\x1b[")) {
    const std::size_t last = line.find_first_not_of("0123456789;", escape + 2);
    if (last == std::string_view::npos) break;
    plain += line.substr(0, escape);
    line.remove_prefix(last + 1);
  }
  return plain.append(line);
}

std::string with_plain_spaces(std::string line) {
  constexpr std::string_view kNoBreak = "\xC2\xA0";
  if (line.find(kNoBreak) == std::string::npos || line.find("DETAIL:  ") != std::string::npos) return line;
  std::string plain;
  bool quoted = false;
  for (std::string_view rest = line; !rest.empty();) {
    if (!quoted && consume(rest, kNoBreak)) {
      plain += ' ';
      continue;
    }
    quoted ^= rest.front() == '"';
    plain += rest.front();
    rest.remove_prefix(1);
  }
  return plain;
}

}  // namespace walsift
