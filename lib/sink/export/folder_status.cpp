#include "sink/export/folder_status.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/terminal.h"
#include "pg/time.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/recovery.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

using TableState = TableStatus::State;
using StatusJson = nlohmann::ordered_json;

// In the order of TableStatus::State.
constexpr std::array<std::string_view, 4> kStateWords = {"current", "loading", "awaits reload", "set aside"};
constexpr std::array<std::string_view, 4> kStateKeys = {"current", "loading", "awaits_reload", "set_aside"};

std::string source_name_of(const TableStatus& status) {
  return status.table.schema + "." + status.table.source_name;
}

Timestamp time_written(const Folder& folder) {
  struct stat file{};
  if (::stat(folder.journal().c_str(), &file) != 0 && ::stat(folder.manifest().c_str(), &file) != 0)
    throw_system_error("examine", folder.manifest());
  return file.st_mtime * kMicrosPerSecond - kUnixMicrosAtEpoch;
}

TableStatus status_of(const ExportedTable& table, Lsn next, const std::vector<ReloadRequest>& requests) {
  TableStatus status{.table = table, .position = std::max(next, table.loaded_at)};
  const auto request = std::ranges::find(requests, table.oid, &ReloadRequest::table);
  if (const auto& aside = table.set_aside) {
    status.state = TableState::kSetAside;
    status.position = table.name.empty() ? std::nullopt : std::optional(aside->since);
    status.reason = aside->cause + (aside->obstacle.empty() ? "" : "; " + aside->obstacle);
    status.remedy = way_back(*aside);
  } else if (table.loading) {
    status.state = TableState::kLoading;
    status.position.reset();
    status.reason = "its initial load is not finished";
    status.remedy = "The run that began it finishes it, or the same command again.";
  } else if (request != requests.end()) {
    status.state = TableState::kAwaitsReload;
    status.reason = request->cause;
    status.remedy = "A running export or replay loads it again by itself, or else the next one.";
  }
  return status;
}

FolderStatus read_export(const Folder& folder) {
  // In this order, a request that is answered meanwhile is not missed in both.
  const std::vector<ReloadRequest> requests = reload_requests(folder);
  ManifestReader reader(folder);
  const Manifest& manifest = reader.manifest();
  FolderStatus status{folder.path(), manifest.source.database_name, manifest.position, time_written(folder)};
  for (const auto& [oid, table] : manifest.tables) {
    if (!table.name.empty() || table.set_aside)
      status.tables.push_back(status_of(table, manifest.position.next, requests));
  }
  std::ranges::sort(status.tables, {}, source_name_of);
  return status;
}

std::string tables_text(const std::vector<TableStatus>& tables) {
  std::vector<std::array<std::string, 4>> rows = {{"TABLE", "EXPORTED AS", "POSITION", "STATE"}};
  std::string notes;
  for (const TableStatus& each : tables) {
    const std::string name = printable(source_name_of(each));
    rows.push_back({name, each.table.name.empty() ? "-" : printable(each.table.name),
                    each.position ? each.position->text() : "-",
                    std::string(kStateWords.at(static_cast<std::size_t>(each.state)))});
    if (each.state == TableState::kSetAside || each.state == TableState::kAwaitsReload)
      notes += fmt::format("\n{}: {}\n  {}\n", name, printable(each.reason), each.remedy);
  }
  std::array<std::size_t, 3> widths{};
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths.at(i) = std::max(widths.at(i), row.at(i).size());
  }
  std::string text = "\n";
  for (const auto& [table, name, position, state] : rows) {
    text += fmt::format("{:{}}  {:{}}  {:{}}  {}\n", table, widths[0], name, widths[1], position, widths[2],
                        state);
  }
  return text + notes;
}

StatusJson text_or_null(const std::string& text) { return text.empty() ? StatusJson() : StatusJson(text); }

StatusJson table_json(const TableStatus& status) {
  return {{"schema", status.table.schema},
          {"table", status.table.source_name},
          {"oid", raw(status.table.oid)},
          {"name", text_or_null(status.table.name)},
          {"state", kStateKeys.at(static_cast<std::size_t>(status.state))},
          {"position", text_or_null(status.position ? status.position->text() : "")},
          {"reason", text_or_null(status.reason)},
          {"remedy", text_or_null(status.remedy)}};
}

}  // namespace

bool FolderStatus::is_sound() const {
  return position && !position->loading && trouble.empty() &&
         std::ranges::all_of(tables,
                             [](const TableStatus& each) { return each.state == TableState::kCurrent; });
}

std::vector<FolderStatus> read_status(const std::string& folder) {
  if (!has_database_folders(folder)) return {read_export(Folder(folder))};
  std::vector<FolderStatus> exports;
  for (const DatabaseExport& database : list_database_folders(folder)) {
    const Folder own(database.path);
    exports.push_back(path_exists(own.manifest()) ? read_export(own) : FolderStatus{own.path()});
    exports.back().database = database.name;
    exports.back().trouble = database.trouble;
  }
  return exports;
}

std::string status_text(const std::vector<FolderStatus>& exports) {
  std::string text = exports.empty() ? "no database has matched yet\n" : "";
  for (const FolderStatus& each : exports) {
    text += fmt::format("{}database {}, in {}\n", text.empty() ? "" : "\n", printable(each.database),
                        printable(each.path));
    if (!each.trouble.empty()) text += fmt::format("stopped: {}\n", printable(each.trouble));
    if (!each.position) {
      text += "nothing is exported yet\n";
      continue;
    }
    text += fmt::format("{} {} on timeline {}, saved at {}\nthe next run needs the WAL from {} on\n",
                        each.position->loading ? "loading the rows as of" : "exported up to",
                        each.position->next.text(), each.position->timeline, iso_timestamp(each.written),
                        each.position->restart.text());
    text += tables_text(each.tables);
  }
  return text;
}

std::string status_json(const std::vector<FolderStatus>& exports) {
  StatusJson all = StatusJson::array();
  for (const FolderStatus& each : exports) {
    StatusJson json = {
        {"database", each.database}, {"folder", each.path},          {"trouble", text_or_null(each.trouble)},
        {"position", nullptr},       {"restart", nullptr},           {"timeline", nullptr},
        {"saved_at", nullptr},       {"tables", StatusJson::array()}};
    if (each.position) {
      json["position"] = each.position->next.text();
      json["restart"] = each.position->restart.text();
      json["timeline"] = each.position->timeline;
      json["saved_at"] = iso_timestamp(each.written);
    }
    for (const TableStatus& table : each.tables) json["tables"].push_back(table_json(table));
    all.push_back(std::move(json));
  }
  const StatusJson whole = {{"ok", std::ranges::all_of(exports, &FolderStatus::is_sound)},
                            {"databases", all}};
  return whole.dump(2, ' ', false, StatusJson::error_handler_t::replace) + "\n";
}

}  // namespace walsift
