#include "typed_time.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <sstream>
#include <vector>

#include "base/ascii.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/log.h"
#include "pg/time.h"
#include "time_zones.h"

namespace walsift {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kTimeForms =
    "Write '20 minutes ago', 'yesterday 15:00' or '2026-03-01 09:30:15'. That is in UTC, unless a zone "
    "follows: +02, CET, Europe/Berlin or local.";
constexpr std::int64_t kDaysAroundNow = 36'500'000;  // far from where sums overflow

// The text is a time, but not one instant.
class UnclearTime : public UsageError {
 public:
  using UsageError::UsageError;
};

// One for all options, so that `--since now --until now` is a moment.
Timestamp start_of_program() {
  static const Timestamp kNow =
      std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
          .count() -
      kUnixMicrosAtEpoch;
  return kNow;
}

std::int64_t to_unix_seconds(Timestamp time) {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::microseconds(time + kUnixMicrosAtEpoch))
      .count();
}

std::string offset_text(std::int32_t offset) {
  const std::int32_t minutes = std::abs(offset) / 60;
  return fmt::format("{}{:02}:{:02}", offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

bool is_lower_letter(char c) { return c >= 'a' && c <= 'z'; }

// Web pages and chat programs put spaces that do not break into times.
Words words_of_time(const std::string& text) {
  std::string lower = to_lower(text);
  for (const std::string_view space : {"\u00A0", "\u202F"}) {
    for (std::size_t at = 0; (at = lower.find(space, at)) != std::string::npos;)
      lower.replace(at, space.size(), " ");
  }
  Words words;
  std::istringstream in(lower);
  for (std::string word; in >> word;) {
    if (word != "at" && word != "and")
      words.push_back(word.ends_with(',') ? word.substr(0, word.size() - 1) : word);
  }
  std::erase(words, "");
  return words;
}

// "1 hour 30 minutes", "1h30m", "an hour"; in microseconds.
std::optional<std::int64_t> parse_time_span(Words words) {
  for (std::string& word : words) {
    if (word == "a" || word == "an") word = "1";
  }
  if (words.empty() || !is_lower_letter(words.back().back())) return std::nullopt;  // it lacks a unit
  const std::optional<double> seconds = parse_duration(fmt::to_string(fmt::join(words, " ")));
  if (!seconds || *seconds > kDaysAroundNow * 86'400.0) return std::nullopt;
  return std::llround(*seconds * kMicrosPerSecond);
}

// Days from today.
std::optional<int> take_day_word(Words& words) {
  for (const auto& [name, days] : {std::pair{"yesterday", -1}, {"today", 0}, {"tomorrow", 1}}) {
    const auto found = std::ranges::find(words, name);
    if (found == words.end()) continue;
    words.erase(found);
    return days;
  }
  return std::nullopt;
}

// Rewrites "3pm" and "3:30 pm" for a clock of 24 hours.
void convert_half_days(Words& words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool apart = i + 1 < words.size() && (words[i + 1] == "am" || words[i + 1] == "pm");
    const std::string word = apart ? words[i] + words[i + 1] : words[i];
    if (!word.ends_with("am") && !word.ends_with("pm")) continue;
    unsigned hour = 0;
    const char* const end = word.data() + word.size() - 2;
    const char* const rest = std::from_chars(word.data(), end, hour).ptr;
    if (hour < 1 || hour > 12) continue;
    words[i] = fmt::format("{}{}", hour % 12 + (word.ends_with("pm") ? 12 : 0),
                           rest == end ? ":00" : std::string_view(rest, end));
    if (apart) words.erase(words.begin() + static_cast<std::ptrdiff_t>(i) + 1);
  }
}

// A name or an abbreviation. What `parse_written_time` takes stays.
std::string take_zone_word(Words& words) {
  if (words.empty() || !is_lower_letter(words.back().front())) return {};
  std::string& word = words.back();
  if (word == "z" || word == "utc" || word == "gmt" || word == "bc") return {};
  std::string zone = std::move(word);
  words.pop_back();
  return zone;
}

std::optional<TimeZone> find_zone(const std::string& word, Timestamp near, const std::string& text) {
  if (word == "local") return TimeZone::local();
  if (word.starts_with("utc+") || word.starts_with("utc-") || word.starts_with("gmt+") ||
      word.starts_with("gmt-")) {
    throw UnclearTime(
        fmt::format("\"{}\" is ambiguous: PostgreSQL reads UTC+2 as west of Greenwich, and people as east",
                    text),
        "Write the offset alone, such as +02 for east of Greenwich.");
  }
  if (!std::ranges::all_of(word, is_lower_letter)) return TimeZone::named(word);
  const auto meanings = meanings_of_abbreviation(word, to_unix_seconds(near));
  if (meanings.empty()) return TimeZone::named(word);
  if (meanings.size() == 1) return TimeZone(meanings.begin()->first);
  // As in PostgreSQL, the zone that one is in decides, and else PST is not Manila's.
  if (const auto own = local_meaning_of_abbreviation(word, to_unix_seconds(near))) return TimeZone(*own);
  if (word == "pst") return TimeZone(-8 * 3600);
  Words choices;
  for (const auto& [offset, zone] : meanings)
    choices.push_back(fmt::format("{} as in {}", offset_text(offset), zone));
  throw UnclearTime(fmt::format("\"{}\" is ambiguous: several zones have that abbreviation", text),
                    fmt::format("Write the zone's name, or its offset: {}.", fmt::join(choices, ", or ")));
}

// `wall` is what the clocks of the zone read.
Timestamp instant_in(const TimeZone& zone, Timestamp wall, const std::string& text) {
  const std::int64_t seconds = to_unix_seconds(wall);
  const std::vector<std::int32_t> offsets = zone.offsets_for(seconds);
  if (offsets.size() == 1) return wall - offsets.front() * kMicrosPerSecond;
  throw UnclearTime(
      fmt::format(offsets.empty()
                      ? fmt::runtime("\"{}\" does not exist: the clocks were put forward over it")
                      : fmt::runtime("\"{}\" is ambiguous: the clocks were put back, and showed it twice"),
                  text),
      fmt::format("Write an offset for the zone: {} before the change, or {} after it.",
                  offset_text(zone.offset_at(seconds - 86'400)),
                  offset_text(zone.offset_at(seconds + 86'400))));
}

// [DATE | yesterday | today | tomorrow] [CLOCK] [ZONE]
std::optional<TypedTime> parse_day_and_clock(Words words, const std::string& text) {
  std::optional<int> days_on = take_day_word(words);
  convert_half_days(words);
  const std::string zone_word = take_zone_word(words);
  std::string rest = fmt::to_string(fmt::join(words, " "));
  if (!days_on && rest.find(':') <= 2) days_on = 0;
  if (days_on) rest.insert(0, "2000-01-01 ");  // day 0
  const std::optional<WrittenTime> written = parse_written_time(rest);
  if (!written || std::abs(written->days) > kDaysAroundNow || (days_on && written->days != 0))
    return std::nullopt;
  if (written->offset && !zone_word.empty()) return std::nullopt;

  const Timestamp now = start_of_program();
  Timestamp wall = written->days * kMicrosPerDay + written->micros;
  const std::optional<TimeZone> zone = zone_word.empty() ? TimeZone(written->offset.value_or(0))
                                                         : find_zone(zone_word, days_on ? now : wall, text);
  if (!zone) return std::nullopt;
  if (days_on) {
    const std::int64_t today =
        (now + zone->offset_at(to_unix_seconds(now)) * kMicrosPerSecond) / kMicrosPerDay;
    wall += (today + *days_on) * kMicrosPerDay;
  }
  return TypedTime{instant_in(*zone, wall, text), days_on.has_value()};
}

std::optional<TypedTime> parse_any_time(const std::string& text) {
  Words words = words_of_time(text);
  if (words == Words{"now"}) return TypedTime{start_of_program(), true};
  if (words.empty() || words.back() != "ago") return parse_day_and_clock(std::move(words), text);
  words.pop_back();
  const std::optional<std::int64_t> span = parse_time_span(std::move(words));
  return span ? std::optional(TypedTime{start_of_program() - *span, true}) : std::nullopt;
}

}  // namespace

TypedTime parse_typed_time(const std::string& text) {
  if (const std::optional<TypedTime> time = parse_any_time(text)) return *time;
  const std::size_t space = trim(text).rfind(' ');
  const std::string zone(trim(text).substr(space + 1));
  if (space != std::string::npos && is_lower_letter(to_lower(zone.front())) &&
      parse_timestamp(trim(text).substr(0, space))) {
    throw UsageError(fmt::format("has a zone that this machine's tzdata does not know: \"{}\"", zone),
                     "Write an offset such as +02, or a name such as Europe/Berlin.");
  }
  throw UsageError(fmt::format("takes a time, not \"{}\"", text),
                   parse_lsn(text) ? "For an LSN, use --start or --end." : kTimeForms);
}

bool looks_like_time(const std::string& text) try {
  return parse_any_time(text).has_value();
} catch (const UnclearTime&) {
  return true;
}

void print_times_meant(std::optional<Timestamp> since, std::optional<Timestamp> until) {
  Words parts;
  if (since) parts.push_back("since " + timestamp_text(*since));
  if (until) parts.push_back("until " + timestamp_text(*until));
  if (!parts.empty()) log_note(fmt::format("{}", fmt::join(parts, ", ")));
}

}  // namespace walsift
