#include "storage/backup/running_server.h"

#include <filesystem>
#include <fstream>

#include "base/ascii.h"

namespace walsift {

// A server works in its data directory. That shows across containers too, where process ids differ.
bool has_running_server(const Backup& directory) {
  const std::optional<std::string> lock_file = directory.read_editable("postmaster.pid");
  if (!lock_file) return false;
  const std::string_view owner = trim(std::string_view(*lock_file).substr(0, lock_file->find('\n')));
  std::error_code unseen;
  for (const auto& process : std::filesystem::directory_iterator("/proc", unseen)) {
    std::string program;
    std::ifstream(process.path() / "comm") >> program;
    if (program != "postgres" && program != "postmaster") continue;
    if (equivalent(process.path() / "cwd", directory.path(), unseen)) return true;
    if (unseen == std::errc::permission_denied && process.path().filename() == owner) return true;
  }
  return false;
}

}  // namespace walsift
