// The machine's time zone database. It is asked by setting TZ for a moment, so no other thread may run.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace walsift {

// Times are in seconds since 1970, and offsets in seconds east of UTC.
class TimeZone {
 public:
  explicit TimeZone(std::int32_t offset) : offset_(offset) {}
  // By a name such as Europe/Berlin, in any case.
  static std::optional<TimeZone> named(std::string_view name);
  static TimeZone local();

  std::int32_t offset_at(std::int64_t time) const;
  // One for each instant at which clocks read `wall`: none if they skip it, and two if they repeat it.
  std::vector<std::int32_t> offsets_for(std::int64_t wall) const;

 private:
  std::optional<std::int32_t> offset_;
  std::string file_;  // with no offset either, it is the machine's zone
};

// What an abbreviation such as CEST stands for in the year around `time`: each offset, with a zone that has
// it.
std::map<std::int32_t, std::string> meanings_of_abbreviation(std::string_view abbreviation,
                                                             std::int64_t time);

// The same in the machine's own zone, if that uses it.
std::optional<std::int32_t> local_meaning_of_abbreviation(std::string_view abbreviation, std::int64_t time);

}  // namespace walsift
