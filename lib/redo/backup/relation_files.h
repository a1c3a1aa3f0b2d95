#pragma once

#include <functional>

#include "pg/page/disk_page.h"
#include "redo/backup/base_backup.h"

namespace walsift {

// The folder of a database's files in a tablespace, with its final slash.
std::string database_folder(const BaseBackup& backup, Oid tablespace, Oid database);

// A heap page as the backup has it. It may be torn if the WAL has an image of it, so it is checked only on
// use.
class StoredPage {
 public:
  StoredPage(const BaseBackup& backup, const BackupFile& file, std::uint32_t block, Bytes bytes)
      : backup_(backup), file_(file), block_(block), bytes_(bytes) {}

  std::uint32_t block() const { return block_; }
  // The end of the last record that it reflects. The upper half is stored first.
  Lsn changed() const { return {std::rotl(load<std::uint64_t>(bytes_.data()), 32)}; }
  // Nothing for a page that was never used. Throws if it is damaged.
  std::optional<DiskPage> checked() const;

 private:
  [[noreturn]] void fail(std::string_view cause) const;

  const BaseBackup& backup_;
  const BackupFile& file_;
  std::uint32_t block_;
  Bytes bytes_;
};

using StoredPageVisitor = std::function<void(const StoredPage&)>;

// All the pages of a relation, in order. Throws if the backup lacks it.
void for_each_stored_page(const BaseBackup& backup, const RelFile& relation, const StoredPageVisitor& visit);
// One page, if the backup has it.
void visit_stored_page(const BaseBackup& backup, const RelFile& relation, std::uint32_t block,
                       const StoredPageVisitor& visit);

bool has_relation(const BaseBackup& backup, const RelFile& relation);

}  // namespace walsift
