#include "backup_options.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/ascii.h"
#include "base/log.h"
#include "storage/repository/repository.h"

namespace walsift {

void add_backup_options(Command& command, BackupOptions& backups, const std::string& path_help) {
  const auto refuse_both = [&backups] {
    if (!backups.paths.empty() && !backups.label.empty())
      throw UsageError("--base-backup and --backup both choose a backup", "Leave one out.");
  };
  command.repeated_option(
      "--base-backup", "PATH",
      [&backups, refuse_both](const std::string& path) {
        backups.paths.push_back(path);
        refuse_both();
      },
      path_help + "; repeat it for an incremental chain, or to choose among several");
  command.option(
      "--backup", "LABEL",
      [&backups, refuse_both](const std::string& label) {
        backups.label = trim(label);
        refuse_both();
      },
      "The backup to take from the repository (default: the newest that ended before the range)");
  backups.on_choice = [told = std::make_shared<std::string>()](const std::string& text) {
    if (std::exchange(*told, text) != text) log_note(text);
  };
}

bool names_a_repository(const ArchiveOptions& archive) {
  return std::ranges::any_of(archive.paths, [&](const std::string& path) {
    return open_repository(path, archive.key_file, archive.patience) != nullptr;
  });
}

}  // namespace walsift
