#include "metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "base/error.h"
#include "pg/time.h"

namespace walsift {

double unix_seconds(Timestamp time) {
  return time == 0 ? 0 : (static_cast<double>(time) + kUnixMicrosAtEpoch) / kMicrosPerSecond;
}

// Unlike walsift's other files it is for others to read, and not worth a sync.
void write_metrics_file(const std::string& path, std::span<const Metric> metrics) {
  const std::string draft = path + ".tmp";
  std::ofstream file(draft);
  // The format wants the samples of one name together.
  for (const Metric& first : metrics) {
    if (&*std::ranges::find(metrics, first.name, &Metric::name) != &first) continue;
    file << fmt::format("# HELP walsift_{0} {1}.\n# TYPE walsift_{0} {2}\n", first.name, first.help,
                        first.name.ends_with("_total") ? "counter" : "gauge");
    for (const Metric& metric : metrics) {
      if (metric.name != first.name) continue;
      file << fmt::format("walsift_{}{} {}\n", metric.name,
                          metric.labels.empty() ? "" : '{' + metric.labels + '}', metric.value);
    }
  }
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) throw_system_error("write", path);
}

}  // namespace walsift
