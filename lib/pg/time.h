// PostgreSQL's dates and timestamps.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pg/ids.h"

namespace walsift {

inline constexpr std::int64_t kMicrosPerSecond = 1'000'000;
inline constexpr std::int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;

// PostgreSQL counts from 2000-01-01, and Unix from 1970-01-01.
inline constexpr std::int32_t kUnixDaysAtEpoch = 10'957;
inline constexpr std::int64_t kUnixMicrosAtEpoch = kUnixDaysAtEpoch * kMicrosPerDay;

// The stored forms of infinity and -infinity.
inline constexpr Timestamp kTimestampInfinity = INT64_MAX;
inline constexpr Timestamp kTimestampMinusInfinity = INT64_MIN;
inline constexpr std::int32_t kDateInfinity = INT32_MAX;
inline constexpr std::int32_t kDateMinusInfinity = INT32_MIN;

// In the proleptic Gregorian calendar. Year 0 is 1 BC.
struct CivilDate {
  std::int32_t year;
  std::uint32_t month, day;

  bool operator==(const CivilDate&) const = default;
};

// Days count from 2000-01-01.
CivilDate civil_from_days(std::int64_t days);
std::int64_t days_from_civil(CivilDate date);

// The `write_` functions need this much room, and return the end of what they wrote.
inline constexpr std::size_t kMaxTimeSize = 40;

// As PostgreSQL prints them with DateStyle=ISO and TimeZone=UTC, including BC and infinity.
char* write_date(char* to, std::int32_t days);
char* write_timestamp(char* to, Timestamp time);    // 2026-03-01 09:30:00.12
char* write_timestamptz(char* to, Timestamp time);  // 2026-03-01 09:30:00.12+00
char* write_clock(char* to, std::uint64_t micros);  // 09:30:00.12; the hours may exceed 24

char* write_iso_timestamp(char* to, Timestamp time);  // 2026-03-01T09:30:00.120000Z
std::string iso_timestamp(Timestamp time);
std::string timestamp_text(Timestamp time);  // for people: 2026-03-01 09:30:00.120000 UTC

// A time as it was written, before its zone is applied.
struct WrittenTime {
  std::int64_t days = 0;
  std::int64_t micros = 0;             // of the day
  std::optional<std::int32_t> offset;  // in seconds east of UTC
};

// YYYY-MM-DD [{T| }HH:MM[:SS[.fraction]]] [Z | UTC | GMT | {+|-}HH[[:]MM[:SS]]] [BC]
std::optional<WrittenTime> parse_written_time(std::string_view text);
// The same forms. A time without a zone is in UTC.
std::optional<Timestamp> parse_timestamp(std::string_view text);

}  // namespace walsift
