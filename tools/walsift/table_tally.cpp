#include "table_tally.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "base/log.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

std::string step_words(const Entry& step) {
  if (const auto* const rename = std::get_if<RenameStep>(&step.action)) return "is renamed to " + rename->to;
  if (const auto* const drop = std::get_if<DropStep>(&step.action))
    return drop->kept_as.empty() ? "is dropped" : "is dropped, and kept as " + drop->kept_as;
  if (const auto* const truncate = std::get_if<TruncateStep>(&step.action))
    return truncate->relations.empty() ? "is emptied" : "loses the rows of a partition";
  if (const auto* const copy = std::get_if<CopyStep>(&step.action)) return "gets rows from " + copy->from;
  if (std::holds_alternative<RewindStep>(step.action)) return "loses the changes that a failover abandoned";
  return std::holds_alternative<CreateStep>(step.action) ? "is created" : "is altered";
}

void log_entry(const Entry& entry) {
  const auto log = [&](std::string_view event, const std::string& words) {
    log_info(event, fmt::format("the table {} {} at {}", entry.table, words, entry.lsn.text()),
             {{"table", entry.table}, {"lsn", entry.lsn.text()}});
  };
  if (entry.batch() == nullptr) log("schema_step", step_words(entry));
  if (entry.refill == Refill::kEnds) log("reload", "has all its rows anew");
}

}  // namespace

TableTally::TableTally(Folder folder, bool is_loaded) : folder_(std::move(folder)), is_loaded_(is_loaded) {
  if (!path_exists(folder_.manifest())) return;
  ManifestReader reader(folder_);
  last_entry_ = reader.manifest().last_number();
  if (is_loaded_) earlier_ = last_entry_;
  take_tables(reader.manifest());
}

void TableTally::take_checkpoint(const Manifest& manifest, double oldest_commit) {
  const double now = unix_now();
  for (const Entry& entry : manifest.after(last_entry_)) {
    log_entry(entry);
    Tally& table = tables_[entry.oid];
    table.lsn = std::max(table.lsn, entry.lsn);
    if (is_loaded_) table.waiting.push_back({entry.number, oldest_commit != 0 ? oldest_commit : now, now});
  }
  last_entry_ = manifest.last_number();
  take_tables(manifest);
}

void TableTally::take_tables(const Manifest& manifest) {
  for (const auto& [oid, exported] : manifest.tables) {
    if (exported.name.empty() && !exported.set_aside && !tables_.contains(oid)) continue;
    Tally& table = tables_[oid];
    table.is_set_aside = exported.set_aside.has_value();
    table.name = exported.name.empty() && exported.set_aside ? exported.schema + "." + exported.source_name
                                                             : exported.name;
  }
  if (loaded_ && earlier_ != 0) take_earlier_entries(manifest);
}

// The manifest has no times, but a batch was written just after its commits.
void TableTally::take_earlier_entries(const Manifest& manifest) {
  double time = began_;
  const std::uint64_t last = std::exchange(earlier_, 0);
  const std::span<const Entry> waiting = manifest.after(loaded_entry());
  for (const Entry& entry : std::views::reverse(waiting)) {
    if (entry.number > last) continue;
    if (struct stat file{}; entry.batch() != nullptr && ::stat(folder_.batch(entry).c_str(), &file) == 0)
      time = std::min(time, static_cast<double>(file.st_mtime));
    tables_[entry.oid].waiting.push_front({entry.number, time, time});
  }
}

void TableTally::set_loaded(std::uint64_t entry) {
  loaded_ = entry;
  if (entry >= earlier_) earlier_ = 0;
  for (auto& [oid, table] : tables_) {
    while (!table.waiting.empty() && table.waiting.front().entry <= entry) table.waiting.pop_front();
  }
  std::erase_if(tables_,
                [](const auto& each) { return each.second.name.empty() && each.second.waiting.empty(); });
}

std::size_t TableTally::tables_set_aside() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(tables_, [](const auto& each) { return each.second.is_set_aside; }));
}

std::pair<double, double> TableTally::oldest_waiting() const {
  std::optional<std::pair<double, double>> oldest;
  if (earlier_ != 0) oldest = {began_, began_};
  for (const auto& [oid, table] : tables_) {
    if (table.waiting.empty()) continue;
    const std::pair own(table.waiting.front().committed, table.waiting.front().published);
    oldest = std::min(oldest.value_or(own), own);
  }
  return oldest.value_or(std::pair(0.0, 0.0));
}

void TableTally::add_metrics(const std::map<Oid, std::uint64_t>& rows, std::vector<Metric>& metrics) const {
  metrics.push_back(
      {"tables_set_aside", "Tables that are not followed for now", static_cast<double>(tables_set_aside())});
  // A table that was set aside before it had a name goes by its source's, which another table may have.
  std::set<std::string_view> names;
  for (const auto& [oid, table] : tables_) {
    if (table.name.empty() || !names.insert(table.name).second) continue;
    const std::string label = metric_label("table", table.name);
    metrics.push_back({"table_rows_total", "Rows of the table published",
                       rows.contains(oid) ? static_cast<double>(rows.at(oid)) : 0, label});
    metrics.push_back({"table_lsn", "The table's last commit that this run has published",
                       static_cast<double>(table.lsn.value), label});
    metrics.push_back(
        {"table_set_aside", "Whether the table is set aside", table.is_set_aside ? 1.0 : 0.0, label});
    if (!is_loaded_) continue;
    metrics.push_back({"table_lag_seconds", "Age of the table's oldest batch or step that ClickHouse lacks",
                       table.waiting.empty() ? 0 : table.waiting.front().committed, label, true});
  }
}

}  // namespace walsift
