#include "load_report.h"

#include <fmt/core.h>

#include "base/human.h"
#include "base/log.h"

namespace walsift {

void LoadReport::poll() {
  for (const std::string& warning : loader_.take_warnings()) report_.warn(warning);
  const std::string trouble = loader_.status().trouble;
  if (trouble != last_trouble_ && !trouble.empty()) report_.warn(trouble + "; trying again");
  last_trouble_ = trouble;
}

void LoadReport::wait(bool patient, const std::function<void()>& tick) {
  loader_.end(patient);
  while (!loader_.wait(std::chrono::milliseconds(200))) {
    poll();
    if (tick) tick();
    const LoadStatus status = loader_.status().load;
    report_.show_progress(status.bytes, status.bytes + status.waiting_bytes,
                          count_text(status.rows, "row") + " loaded");
  }
  report_.clear_progress();
  for (const std::string& warning : loader_.take_warnings()) report_.warn(warning);
  loader_.check();
}

bool LoadReport::finish(const Target& target) {
  const LoadStatus status = loader_.status().load;
  log_note(fmt::format("{} in {} ({}) and {} loaded into the database {}", count_text(status.rows, "row"),
                       count_text(status.batches, "batch", "batches"), size_text(status.bytes),
                       count_text(status.steps, "schema step"), target.database));
  const bool stopped = loader_.status().stopped;
  if (stopped) report_.warn("stopped before all was loaded; the same command goes on from here");
  return !stopped;
}

}  // namespace walsift
