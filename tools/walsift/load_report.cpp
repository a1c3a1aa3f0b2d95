#include "load_report.h"

#include <fmt/core.h>

#include "base/human.h"
#include "base/log.h"
#include "sink/clickhouse/database_place.h"

namespace walsift {

void check_for_several_databases(const LoadOptions& options) {
  if (options.target.database != Target().database) {
    throw UsageError("--target-database is for one database, and there are several",
                     "Leave it out: each gets a ClickHouse database of its name.");
  }
  for (std::size_t shard = 0; shard < options.urls.size(); ++shard)
    Client(options.for_shard(shard).connection).connect();
}

BackgroundLoader::Prelude prelude_within(const std::string& all) {
  return [all](const LoadOptions& options) { take_database_name(options, all); };
}

void LoadReport::poll() {
  for (const std::string& warning : loader_.take_warnings()) report_.warn(warning);
  const std::string trouble = loader_.status().trouble;
  if (trouble == last_trouble_) return;
  if (last_trouble_.empty()) trouble_since_ = report_.seconds();
  report_.clear_progress();
  if (trouble.empty()) {
    log_info("outage", "loading goes on, after " + duration_text(report_.seconds() - trouble_since_));
  } else {
    log_warning("outage", trouble + "; trying again");
  }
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
