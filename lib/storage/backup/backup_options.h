// Which backups a run may read, besides those of a repository that is its archive.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace walsift {

struct BackupOptions {
  // Backups to choose from, with the earlier ones that incremental backups build on.
  std::vector<std::string> paths;
  std::string label;  // of the one to take from the repository
  // Told which backup is read, if there was a choice. The same text may come more than once.
  std::function<void(const std::string&)> on_choice;

  bool given() const { return !paths.empty() || !label.empty(); }
};

}  // namespace walsift
