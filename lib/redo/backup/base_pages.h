// The backup's pages for redo, which needs one where a record changes a page that the WAL has not shown. That
// takes full_page_writes off.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "redo/backup/relation_files.h"
#include "redo/pages/file_use.h"

namespace walsift {

// Any thread may call any member.
class BasePages {
 public:
  using Failures = std::map<std::uint32_t, DamageError>;  // by block

  // For a file that the backup has under another name.
  void set_stored(LocalFile key, const RelFile& stored);
  // Fills `page` with its state before the record at `lsn`, or else with a stand-in. That concerns only those
  // who read the page, and only if no later record has replaced all of it.
  void read(const BaseBackup& backup, LocalFile key, const BlockRef& block, Lsn lsn,
            std::span<std::uint8_t, kBlockSize> page);
  static bool is_stand_in(const HeapPage& page);

  // Why pages got a stand-in.
  Failures failures(LocalFile key);
  // Of the blocks from `first` on.
  void forget_failures(LocalFile key, std::uint32_t first = 0);
  void clear();

 private:
  RelFile stored(LocalFile key, const RelFile& logged);

  std::mutex mutex_;
  std::unordered_map<LocalFile, RelFile> stored_;
  std::unordered_map<LocalFile, Failures> failures_;
};

}  // namespace walsift
