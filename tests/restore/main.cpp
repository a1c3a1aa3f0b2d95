// restore-backup FOLDER (REPOSITORY LABEL | BACKUP...) writes a backup's files as the library reads them, so
// that the tests can hold them against what each tool restores. It takes the last of several BACKUPs.

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "base/file.h"
#include "storage/backup/named_backups.h"
#include "storage/repository/repository.h"

namespace walsift {
namespace {

void restore(const Backup& backup, const std::filesystem::path& folder) {
  const std::vector<std::string> names = backup.names();
  backup.expect(names);
  for (const std::string& name : names) {
    create_directories((folder / name).parent_path());
    File::create(folder / name).write(to_bytes(backup.read(name)));
  }
}

BackupEntry entry_of(const std::vector<std::string>& words) {
  const auto repository = open_repository(words.front(), "", {});
  if (!repository) return list_named_backups(words, {}).back();
  for (const BackupEntry& entry : repository->backups()) {
    if (entry.label != words.at(1)) continue;
    if (entry.refusal) throw Error(*entry.refusal);
    return entry;
  }
  throw Error("no backup has that label");
}

}  // namespace
}  // namespace walsift

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  walsift::restore(*walsift::entry_of({argv + 2, argv + argc}).open(), argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
