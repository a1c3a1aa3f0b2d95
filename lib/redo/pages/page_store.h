#pragma once

#include <list>
#include <memory_resource>
#include <unordered_map>

#include "base/spill_file.h"
#include "redo/database_location.h"
#include "redo/pages/heap_page.h"

namespace walsift {

// The heap pages that WAL has shown, within a memory budget: the ones least recently used go to disk.
class PageStore {
 public:
  struct Entry;
  struct Resident {
    HeapPage page;
    Entry* entry = nullptr;
    std::size_t counted = 0;  // its part of `memory_`
    bool used = false;        // since `trim` last passed it
  };
  struct Entry {
    Lsn changed;
    std::pmr::list<Resident>::iterator resident;  // unless it is spilled
    SpillFile::Extent spilled;
  };
  // One file's pages. It stays in place until the file is forgotten.
  struct FilePages {
    explicit FilePages(std::pmr::memory_resource* nodes) : blocks(nodes) {}

    bool has(std::uint32_t block) const {
      return (last_entry != nullptr && block == last_block) ||
             (block <= highest_block && blocks.contains(block));
    }

    std::pmr::unordered_map<std::uint32_t, Entry> blocks;
    std::uint32_t highest_block = 0;
    std::uint32_t last_block = 0;
    Entry* last_entry = nullptr;
    std::size_t appends = 0;  // records that inserted rows
    bool edited = false;      // whether its earlier rows have been needed, or will be
  };

  explicit PageStore(std::size_t budget) : budget_(budget) {}

  FilePages& file(LocalFile file) { return files_.try_emplace(file, &nodes_).first->second; }
  // The page, empty if it is new, for a change at `lsn`. It lives until the next `trim` or `forget`.
  HeapPage& change(FilePages& file, std::uint32_t block, Lsn lsn);
  // Null if WAL has shown nothing of it.
  const HeapPage* find(LocalFile file, std::uint32_t block);

  // Gets back within the budget.
  void trim() {
    for (Resident* resident : changed_) count(*resident);
    changed_.clear();
    if (memory_ > budget_) [[unlikely]] {
      spill();
    }
  }

  void forget(LocalFile file);
  // Returns whether there were any.
  bool forget_unchanged_since(Lsn lsn);

 private:
  void count(Resident& resident) {
    memory_ += resident.page.memory() - resident.counted;
    resident.counted = resident.page.memory();
  }
  Resident& load(Entry& entry, bool is_new);
  void unload(Entry& entry);
  void discard(Entry& entry);
  void spill();

  std::size_t budget_;
  std::size_t memory_ = 0;
  std::pmr::unsynchronized_pool_resource nodes_;  // among the pages, each would cost a TLB miss
  std::unordered_map<LocalFile, FilePages> files_;
  std::pmr::list<Resident> residents_{&nodes_};  // the next to be spilled comes first
  std::pmr::list<Resident> spare_{&nodes_};
  std::vector<Resident*> changed_;
  SpillFile spill_file_;
  Buffer scratch_;
};

}  // namespace walsift
