// Metrics in Prometheus's text format.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pg/ids.h"

namespace walsift {

struct Metric {
  std::string_view name;  // after "walsift_"; a counter's ends in "_total"
  std::string_view help;
  double value = 0;
  std::string labels;   // from `metric_label`, joined by commas
  bool is_age = false;  // `value` is a Unix time, and what is written is how long ago that was; 0 stays 0
};

std::string metric_label(std::string_view name, std::string_view value);

// 0 stays 0, for "never".
double unix_seconds(Timestamp time);
double unix_now();

// Replaces the file, in the text format of Prometheus.
void write_metrics_file(const std::string& path, std::span<const Metric> metrics);

// The metrics file of a run that may have several databases. Any thread may use it.
class MetricsFile {
 public:
  static constexpr std::chrono::seconds kInterval{1};

  // With no path, nothing is written.
  explicit MetricsFile(std::string path) : path_(std::move(path)) {}

  bool is_kept() const { return !path_.empty(); }
  // Replaces those of a database, which becomes their label. An empty one is for the run as a whole.
  void put(const std::string& database, std::vector<Metric> metrics);
  void forget(const std::string& database);
  void write();

 private:
  const std::string path_;
  std::mutex mutex_;
  std::map<std::string, std::vector<Metric>> metrics_;
};

}  // namespace walsift
