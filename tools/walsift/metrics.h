// Metrics in Prometheus's text format.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "pg/ids.h"

namespace walsift {

struct Metric {
  std::string_view name;  // after "walsift_"; a counter's ends in "_total"
  std::string_view help;
  double value = 0;
  std::string labels;  // as in name="value"
};

// 0 stays 0, for "never".
double unix_seconds(Timestamp time);

// Replaces the file, in the text format of Prometheus.
void write_metrics_file(const std::string& path, std::span<const Metric> metrics);

}  // namespace walsift
