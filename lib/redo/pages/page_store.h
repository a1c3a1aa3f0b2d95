// The heap pages that WAL has shown, within a memory budget: the ones least recently used go to disk.
#pragma once

#include <list>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "base/flat_map.h"
#include "redo/pages/heap_page.h"
#include "redo/pages/spilled_pages.h"

namespace walsift {

class PageStore {
 public:
  struct FilePages;
  struct Resident {
    Resident(PageFrames& frames, FilePages& owner, std::uint32_t number)
        : page(frames), file(owner), block(number) {}

    HeapPage page;
    FilePages& file;
    std::uint32_t block;
    bool used = false;  // since `trim` last passed it
    Lsn changed;
    std::size_t counted = 0;  // its part of `memory_`
  };
  // One file's pages. It stays in place until the file is forgotten.
  struct FilePages {
    explicit FilePages(LocalFile file) : key(file) {}

    LocalFile key;
    FlatMap<std::pmr::list<Resident>::iterator> residents;  // by block
    Resident* last = nullptr;                               // the one that was asked for last
    std::optional<std::uint32_t> absent;                    // the block that was last found to have no page
    std::uint64_t spilled_end = 0;                          // no block from here on is on disk
    bool edited = false;  // whether its earlier rows have been needed, or will be
  };

  explicit PageStore(std::size_t budget) : budget_(budget), frames_(budget), spilled_(budget / 8) {}

  FilePages& file(LocalFile file) { return files_.try_emplace(file, file).first->second; }
  bool has(FilePages& file, std::uint32_t block);
  // The page, empty if it is new, for a change at `lsn`. It lives until the next `trim` or `forget`.
  HeapPage& change(FilePages& file, std::uint32_t block, Lsn lsn);
  // Null if WAL has shown nothing of it. A page on disk stays there, and its copy lives until the next call.
  const HeapPage* find(LocalFile file, std::uint32_t block);

  // Gets back within the budget.
  void trim() {
    for (Resident* resident : changed_) count(*resident);
    changed_.clear();
    if (memory_ + spilled_memory_ > budget_) [[unlikely]] {
      spill();
    }
  }

  void forget(LocalFile file);
  // Returns whether there were any.
  bool forget_unchanged_since(Lsn lsn);

  std::size_t memory() const { return memory_ + spilled_memory_; }

 private:
  using Residents = std::pmr::list<Resident>;

  static constexpr std::size_t kResidentOverhead = 176;  // with its share of the hash table

  void count(Resident& resident) {
    const std::size_t memory = kResidentOverhead + resident.page.memory();
    memory_ += memory - resident.counted;
    resident.counted = memory;
  }
  Resident& load(FilePages& file, std::uint32_t block);
  Resident& admit(FilePages& file, std::uint32_t block);
  Residents::iterator unload(Residents::iterator resident);
  void spill();

  std::size_t budget_;
  std::size_t memory_ = 0;          // of the residents
  std::size_t spilled_memory_ = 0;  // of the index of the others
  PageFrames frames_;
  std::pmr::unsynchronized_pool_resource nodes_;  // among the pages, each would cost a TLB miss
  std::unordered_map<LocalFile, FilePages> files_;
  Residents residents_{&nodes_};  // the next to be spilled comes first
  std::vector<Resident*> changed_;
  SpilledPages spilled_;
  Buffer scratch_;
  HeapPage copy_{frames_};
};

}  // namespace walsift
