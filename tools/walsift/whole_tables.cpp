#include "whole_tables.h"

#include <algorithm>

#include "backup_options.h"
#include "rows/source/backup_choice.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

// The folder's own, or those of its databases, as far as they have had a checkpoint.
std::vector<Folder> exports_in(const std::string& folder) {
  if (folder.empty()) return {};
  std::vector<Folder> exports = {Folder(folder)};
  for (const DatabaseExport& database : list_database_folders(folder)) exports.emplace_back(database.path);
  std::erase_if(exports, [](const Folder& each) { return !path_exists(each.manifest()); });
  return exports;
}

}  // namespace

bool has_begun(const std::string& folder) { return !exports_in(folder).empty(); }

bool copies_whole_tables(const ExportArguments& arguments) {
  const DecodeOptions& decode = arguments.decoding.decode;
  const std::vector<Folder> exports = exports_in(arguments.folder);
  const auto is_whole = [](const Folder& each) {
    return ManifestReader(each).manifest().settings.initial_load;
  };
  if (exports.empty() ? decode.range.start || decode.range.since : !std::ranges::all_of(exports, is_whole))
    return false;
  if (decode.source.backups.given()) return true;
  const ArchiveOptions archive = arguments.archive_options();
  if (!names_a_repository(archive)) return false;
  // A repository may have no backup yet, and then only a snapshot lets the run begin.
  return !exports.empty() || !decode.source.has_snapshot() || has_source({}, Archive(archive));
}

}  // namespace walsift
