#include "metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "base/utf8.h"
#include "pg/time.h"

namespace walsift {

double unix_seconds(Timestamp time) {
  return time == 0 ? 0 : (static_cast<double>(time) + kUnixMicrosAtEpoch) / kMicrosPerSecond;
}

double unix_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The format wants UTF-8. A byte that is none becomes the text \xHH, so that different names stay different.
std::string metric_label(std::string_view name, std::string_view value) {
  std::string label = fmt::format("{}=\"", name);
  while (!value.empty()) {
    const std::size_t size = utf8_character_size(value);
    if (size == 0) {
      label += fmt::format("\\\\x{:02x}", static_cast<unsigned char>(value[0]));
    } else if (value[0] == '\n') {
      label += "\\n";
    } else {
      if (value[0] == '\\' || value[0] == '"') label += '\\';
      label += value.substr(0, size);
    }
    value.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return label + '"';
}

// Unlike walsift's other files it is for others to read, and not worth a sync.
void write_metrics_file(const std::string& path, std::span<const Metric> metrics) {
  // The format wants the samples of one name together.
  std::vector<std::string> families;
  std::map<std::string_view, std::size_t> places;
  const double now = unix_now();
  for (const Metric& metric : metrics) {
    const auto [place, is_new] = places.try_emplace(metric.name, families.size());
    if (is_new) {
      families.push_back(fmt::format("# HELP walsift_{0} {1}.\n# TYPE walsift_{0} {2}\n", metric.name,
                                     metric.help, metric.name.ends_with("_total") ? "counter" : "gauge"));
    }
    const bool ages = metric.is_age && metric.value != 0;
    families[place->second] +=
        fmt::format("walsift_{}{} {}\n", metric.name, metric.labels.empty() ? "" : '{' + metric.labels + '}',
                    ages ? std::max(0.0, std::ceil((now - metric.value) * 1000) / 1000) : metric.value);
  }
  const std::string draft = path + ".tmp";
  std::ofstream file(draft);
  for (const std::string& family : families) file << family;
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) throw_system_error("write", path);
}

void MetricsFile::put(const std::string& database, std::vector<Metric> metrics) {
  if (path_.empty()) return;
  if (!database.empty()) {
    const std::string label = metric_label("database", database);
    for (Metric& metric : metrics)
      metric.labels = metric.labels.empty() ? label : label + ',' + metric.labels;
  }
  const std::lock_guard lock(mutex_);
  metrics_[database] = std::move(metrics);
}

void MetricsFile::forget(const std::string& database) {
  const std::lock_guard lock(mutex_);
  metrics_.erase(database);
}

void MetricsFile::write() {
  if (path_.empty()) return;
  const std::lock_guard lock(mutex_);
  std::vector<Metric> all = {{"updated_timestamp_seconds", "When this file was written", unix_now()}};
  for (const auto& [database, metrics] : metrics_) all.insert(all.end(), metrics.begin(), metrics.end());
  write_metrics_file(path_, all);
}

}  // namespace walsift
