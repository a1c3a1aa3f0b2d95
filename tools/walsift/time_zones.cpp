#include "time_zones.h"

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <ranges>
#include <set>
#include <sstream>

#include "base/ascii.h"

// NOLINTBEGIN(concurrency-mt-unsafe): options are read before any thread starts.

namespace walsift {
namespace {

constexpr std::int64_t kSecondsPerDay = 86'400;

std::filesystem::path zone_folder() {
  const char* const folder = std::getenv("TZDIR");
  return std::filesystem::absolute(folder != nullptr && *folder != '\0' ? folder : "/usr/share/zoneinfo");
}

// While it lives, the C library's local time is that of a zone's file, if it is given one.
class ZoneScope {
 public:
  explicit ZoneScope(const std::string& file) {
    if (const char* const own = std::getenv("TZ")) own_ = own;
    if (!file.empty()) setenv("TZ", (":" + file).c_str(), 1);
    tzset();
  }
  ZoneScope(const ZoneScope&) = delete;
  ZoneScope& operator=(const ZoneScope&) = delete;
  ~ZoneScope() { own_ ? setenv("TZ", own_->c_str(), 1) : unsetenv("TZ"); }

 private:
  std::optional<std::string> own_;
};

std::tm local_fields(std::time_t time) {
  std::tm fields{};
  localtime_r(&time, &fields);
  return fields;
}

std::optional<std::filesystem::path> entry_in_any_case(const std::filesystem::path& folder,
                                                       std::string_view name) {
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    if (to_lower(entry.path().filename().string()) == to_lower(name)) return entry.path();
  }
  return std::nullopt;
}

// zone.tab: country, coordinates, name.
std::vector<std::string> inhabited_zones() {
  std::vector<std::string> names;
  std::ifstream table(zone_folder() / "zone.tab");
  for (std::string line; std::getline(table, line);) {
    std::string skipped;
    if (!line.starts_with('#')) std::istringstream(line) >> skipped >> skipped >> names.emplace_back();
  }
  return names;
}

// Both seasons count, as people write PST in July too.
std::set<std::int32_t> offsets_called(std::string_view abbreviation, const std::string& file,
                                      std::int64_t time) {
  const ZoneScope scope(file);
  std::set<std::int32_t> offsets;
  for (std::int64_t days = -180; days <= 180; days += 60) {
    const std::tm fields = local_fields(time + days * kSecondsPerDay);
    if (fields.tm_zone != nullptr && to_lower(fields.tm_zone) == to_lower(abbreviation))
      offsets.insert(static_cast<std::int32_t>(fields.tm_gmtoff));
  }
  return offsets;
}

}  // namespace

std::optional<TimeZone> TimeZone::named(std::string_view name) {
  std::optional<std::filesystem::path> path = zone_folder();
  for (const auto part : std::views::split(name, '/')) {
    path = entry_in_any_case(*path, {part.begin(), part.end()});
    if (!path) return std::nullopt;
  }
  std::string magic(4, '\0');
  std::ifstream(*path).read(magic.data(), std::ssize(magic));
  if (magic != "TZif") return std::nullopt;  // the C library would take anything else for UTC
  TimeZone zone = local();
  zone.file_ = *path;
  return zone;
}

TimeZone TimeZone::local() {
  TimeZone zone(0);
  zone.offset_.reset();
  return zone;
}

std::int32_t TimeZone::offset_at(std::int64_t time) const {
  if (offset_) return *offset_;
  const ZoneScope scope(file_);
  return static_cast<std::int32_t>(local_fields(time).tm_gmtoff);
}

std::vector<std::int32_t> TimeZone::offsets_for(std::int64_t wall) const {
  std::vector<std::int32_t> offsets;
  for (const std::int32_t offset :
       std::set{offset_at(wall - kSecondsPerDay), offset_at(wall), offset_at(wall + kSecondsPerDay)}) {
    if (offset_at(wall - offset) == offset) offsets.push_back(offset);
  }
  return offsets;
}

std::map<std::int32_t, std::string> meanings_of_abbreviation(std::string_view abbreviation,
                                                             std::int64_t time) {
  std::map<std::int32_t, std::string> meanings;
  for (const std::string& name : inhabited_zones()) {
    for (const std::int32_t offset : offsets_called(abbreviation, zone_folder() / name, time))
      meanings.try_emplace(offset, name);
  }
  return meanings;
}

std::optional<std::int32_t> local_meaning_of_abbreviation(std::string_view abbreviation, std::int64_t time) {
  const std::set<std::int32_t> offsets = offsets_called(abbreviation, {}, time);
  return offsets.size() == 1 ? std::optional(*offsets.begin()) : std::nullopt;
}

}  // namespace walsift

// NOLINTEND(concurrency-mt-unsafe)
