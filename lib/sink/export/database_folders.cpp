#include "sink/export/database_folders.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/json_depth.h"
#include "base/json_number.h"
#include "base/option_names.h"
#include "sink/export/folder.h"
#include "sink/export/output_names.h"
#include "storage/archive/file_names.h"

namespace walsift {
namespace {

constexpr int kDatabaseListVersion = 1;
constexpr std::string_view kDatabaseListName = "databases.json";

// A name in SQL_ASCII need not be UTF-8, and JSON must be.
std::string list_json(const DatabaseList& list) {
  const ScoutedCluster& cluster = list.cluster;
  nlohmann::ordered_json databases = nlohmann::ordered_json::array();
  for (const ScoutedDatabase& database : cluster.databases) {
    nlohmann::ordered_json item = {{"oid", raw(database.oid)}, {"name", database.name}};
    if (!database.chosen_as.empty()) item["chosen_as"] = database.chosen_as;
    if (database.since != Lsn{}) item["since"] = database.since.text();
    if (database.dropped != Lsn{}) item["dropped"] = database.dropped.text();
    if (const auto found = list.places.find(databases.size()); found != list.places.end()) {
      const DatabaseList::Place& place = found->second;
      item["folder"] = place.names.back();
      item["former_folders"] = std::vector(place.names.begin(), place.names.end() - 1);
      item["named_for"] = place.named_for;
      if (place.is_moving) item["moving"] = true;
      if (!place.trouble.empty()) item["trouble"] = place.trouble;
      if (!place.finished_by.empty()) item["finished_by"] = place.finished_by;
    }
    databases.push_back(std::move(item));
  }
  const nlohmann::ordered_json json = {
      {"version", kDatabaseListVersion},   {"system_id", std::to_string(cluster.system_id)},
      {"changed", cluster.changed.text()}, {"restart", cluster.restart.text()},
      {"timeline", cluster.timeline},      {"databases", std::move(databases)}};
  return json.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

Lsn listed_lsn(const nlohmann::json& item, const char* key) {
  if (const std::optional<Lsn> lsn = parse_lsn(item.value(key, "0/0"))) return *lsn;
  throw Error(fmt::format("\"{}\" is no LSN", key));
}

DatabaseList::Place parse_place(const nlohmann::json& item) {
  DatabaseList::Place place{item.at("former_folders").get<std::vector<std::string>>(),
                            item.at("named_for").get<std::string>(), item.value("moving", false),
                            item.value("trouble", ""), item.value("finished_by", "")};
  place.is_moving = place.is_moving && !place.names.empty();
  place.names.push_back(item.at("folder").get<std::string>());
  if (!std::ranges::all_of(place.names, is_file_name)) throw Error("a folder's name is not a plain one");
  return place;
}

DatabaseList parse_list(const nlohmann::json& json) {
  if (json.at("version") != kDatabaseListVersion) throw Error("a later walsift has written it");
  DatabaseList list{.cluster = {.system_id = std::stoull(json.at("system_id").get<std::string>()),
                                .changed = listed_lsn(json, "changed"),
                                .restart = listed_lsn(json, "restart"),
                                .timeline = whole_number<Timeline>(json.at("timeline"))}};
  for (const nlohmann::json& item : json.at("databases")) {
    if (item.contains("folder")) list.places[list.cluster.databases.size()] = parse_place(item);
    list.cluster.databases.push_back({whole_number<Oid>(item.at("oid")), item.at("name").get<std::string>(),
                                      item.value("chosen_as", ""), listed_lsn(item, "since"),
                                      listed_lsn(item, "dropped")});
  }
  return list;
}

DatabaseList read_list(const std::string& folder) {
  const std::string path = database_list_path(folder), text = read_file(path);
  try {
    return parse_list(nlohmann::json::parse(shallow_json(text)));
  } catch (const std::exception& error) {
    throw Error(fmt::format("\"{}\"", path), fmt::format("cannot be read: {}", error.what()),
                "Restore the file, or export into a new folder.");
  }
}

DatabaseExport listed_export(const std::string& folder, const DatabaseList& list, std::size_t index) {
  const DatabaseList::Place& place = list.places.at(index);
  DatabaseExport found{place.names.back(),
                       folder + "/" + place.names.back(),
                       {place.names.begin(), place.names.end() - 1},
                       list.cluster.databases.at(index),
                       list.cluster.system_id,
                       place.trouble,
                       place.finished_by};
  if (place.is_moving && !path_exists(found.path)) found.path = folder + "/" + found.former_names.back();
  return found;
}

std::string wanted_folder(const ScoutedDatabase& database) {
  const std::string name = wanted_name("public", database.name);
  return database.dropped == Lsn{} ? name : dropped_name(name, database.dropped);
}

// ClickHouse's own databases, and what else lies in the folder.
bool is_reserved_database(const std::string& name) {
  return name == "system" || name == "information_schema" || name == "INFORMATION_SCHEMA" ||
         name == "lost+found" || name == kDatabaseListName ||
         name == fmt::format("{}.tmp", kDatabaseListName);
}

void require_unused_folder(const std::string& folder) {
  if (path_exists(Folder(folder).manifest())) {
    throw UsageError(worded("\"{}\" holds the export of one database, but <dbname> may mean several", folder),
                     worded("Give <out> another folder. For a * or ? in a name, write \\* or \\?."));
  }
  require_no_foreign_content(folder);
}

}  // namespace

void require_no_foreign_content(const std::string& folder) {
  for (const auto& item : std::filesystem::directory_iterator(folder)) {
    const std::string name = item.path().filename();
    if (name.starts_with('.') || name == "lost+found" || !(item.is_directory() || parse_wal_file_name(name)))
      continue;
    throw Error(
        fmt::format("\"{}\" has no manifest.json and so holds no export, but holds \"{}\"", folder, name),
        worded("Give <out> a new or empty folder."));
  }
}

std::string database_list_path(const std::string& folder) {
  return fmt::format("{}/{}", folder, kDatabaseListName);
}

bool has_database_folders(const std::string& folder) {
  return !folder.empty() && path_exists(database_list_path(folder));
}

std::vector<DatabaseExport> list_database_folders(const std::string& folder) {
  if (!has_database_folders(folder)) return {};
  const DatabaseList list = read_list(folder);
  std::vector<DatabaseExport> all;
  all.reserve(list.places.size());
  for (const auto& [index, place] : list.places)
    all.push_back(listed_export(Folder(folder).path(), list, index));
  return all;
}

std::optional<ScoutedCluster> scouted_cluster_of(const std::string& folder) {
  return has_database_folders(folder) ? std::optional(read_list(folder).cluster) : std::nullopt;
}

DatabaseListWriter::DatabaseListWriter(std::string folder) : folder_(Folder(std::move(folder)).path()) {
  const std::filesystem::path parent = std::filesystem::absolute(folder_).parent_path();
  std::error_code ignored;  // `make_folder` reports it
  std::filesystem::create_directories(parent, ignored);
  make_folder(folder_);
  if (!has_database_folders(folder_)) require_unused_folder(folder_);
  make_folder(Folder(folder_).internal());
  lock_ = Folder::lock(Folder(folder_).internal());
  if (!lock_) {
    throw Error(fmt::format("another walsift is writing to \"{}\"", folder_),
                worded("Wait until it has ended, or give <out> another folder."));
  }
  File::open(parent).sync();
  if (has_database_folders(folder_)) list_ = read_list(folder_);
  for (auto& [index, place] : list_.places) {
    if (place.is_moving) finish_move(place);
  }
}

DatabaseExport DatabaseListWriter::at(std::size_t index) const {
  return listed_export(folder_, list_, index);
}

std::vector<std::size_t> DatabaseListWriter::misnamed(const ScoutedCluster& cluster) const {
  std::vector<std::size_t> found;
  for (std::size_t index = 0; index < cluster.databases.size(); ++index) {
    const ScoutedDatabase& database = cluster.databases[index];
    const auto place = list_.places.find(index);
    if (place == list_.places.end() ? !database.chosen_as.empty()
                                    : place->second.named_for != wanted_folder(database))
      found.push_back(index);
  }
  return found;
}

std::optional<std::size_t> DatabaseListWriter::holder_of(const std::string& name) const {
  for (const auto& [index, place] : list_.places) {
    if (place.names.back() == name) return index;
  }
  return std::nullopt;
}

void DatabaseListWriter::update(ScoutedCluster cluster) {
  const bool has_changed = cluster != list_.cluster;
  list_.cluster = std::move(cluster);
  const auto wanted = [this](std::size_t index) { return wanted_folder(list_.cluster.databases[index]); };
  std::vector<std::size_t> waiting = misnamed(list_.cluster);
  // The first list fixes the start, which a mistyped pattern must not do.
  if (waiting.empty() && (!has_changed || list_.places.empty())) return;
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](std::size_t index) {
      const std::optional<std::size_t> holder = holder_of(wanted(index));
      return !holder || holder == index || std::ranges::count(waiting, *holder) == 0;
    });
    if (ready == waiting.end()) {  // they have swapped their names
      move(holder_of(wanted(waiting.front())).value(), "_walsift_moving", false);
    } else {
      move(*ready, wanted(*ready), true);
      waiting.erase(ready);
    }
  }
  save();
}

// The list tells of a move before it is made.
void DatabaseListWriter::move(std::size_t index, const std::string& wanted, bool is_final) {
  const std::string name = free_name(wanted, [&](const std::string& candidate) {
    const std::optional<std::size_t> holder = holder_of(candidate);
    return holder ? holder != index
                  : is_reserved_database(candidate) || path_exists(folder_ + "/" + candidate);
  });
  DatabaseList::Place& place = list_.places[index];
  place.named_for = is_final ? wanted : "";
  if (!place.names.empty() && place.names.back() == name) return;
  std::erase(place.names, name);
  place.names.push_back(name);
  if (place.names.size() == 1) return;
  place.is_moving = true;
  save();
  finish_move(place);
}

void DatabaseListWriter::finish_move(DatabaseList::Place& place) {
  const std::string from = folder_ + "/" + place.names[place.names.size() - 2];
  if (std::rename(from.c_str(), (folder_ + "/" + place.names.back()).c_str()) != 0 && errno != ENOENT)
    throw_system_error("rename", from);
  File::open(folder_).sync();
  place.is_moving = false;
  save();
}

void DatabaseListWriter::set_outcome(std::size_t index, std::string trouble, std::string finished_by) {
  DatabaseList::Place& place = list_.places.at(index);
  if (place.trouble == trouble && place.finished_by == finished_by) return;
  place.trouble = std::move(trouble);
  place.finished_by = std::move(finished_by);
  save();
}

void DatabaseListWriter::save() { replace_file(database_list_path(folder_), to_bytes(list_json(list_))); }

}  // namespace walsift
