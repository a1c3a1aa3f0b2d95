// The first stage of redo. It looks at each record once, on any thread, and notes which file it changes and
// which shares of the pages must see it. It knows nothing of what the files are.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "redo/pages/file_use.h"
#include "redo/pages/heap_replay.h"
#include "wal/reader.h"

namespace walsift {

// Bit n stands for PageShare n.
using ShareMask = std::uint32_t;

struct RoutedRecords {
  static constexpr std::size_t kMaxRecords = UINT16_MAX;

  struct Step {
    Xid xid{};
    std::uint16_t file = 0;  // into `files`, if it has blocks
    bool has_blocks = false;
    bool is_shown = false;  // to the listener, whatever its file
  };
  // Records that a share must redo. Several are neighbours of one kind, transaction and file, for this share
  // alone.
  struct Task {
    std::uint16_t begin = 0, end = 0, file = 0;  // into `records` and `files`
    // The tuple that the first updates or deletes there; unchecked, so only a hint.
    std::uint16_t old_offset = 0;
    std::uint32_t block = 0;
  };
  // A stretch may list a file more than once.
  struct File {
    TouchedFile touched;
    Lsn first;
    ShareMask shares = 0;
    std::uint32_t last_block = 0;  // the highest that is changed
    std::size_t bytes = 0;         // of the records that change its pages
    std::size_t inserts = 0;
    bool edited = false;  // by more than inserts

    // These are filled in just before its redo.
    FileUse use;
    Keeping keeping;
  };
  // Records up to the next barrier. That is one after which files may have other uses, or pages may be
  // forgotten, so redo must not run ahead of it.
  struct UnbrokenRange {
    std::size_t begin = 0, end = 0;
    std::size_t files_begin = 0, files_end = 0;
    bool ends_with_barrier = false;
  };

  std::shared_ptr<const RecordChunk> chunk;
  std::span<const RawRecord> records;    // some of the chunk's, and at least one
  std::vector<Step> steps;               // one for each record
  std::vector<ShareMask> shares;         // the same
  std::vector<std::vector<Task>> tasks;  // by share
  std::vector<File> files;
  std::vector<UnbrokenRange> stretches;
};

struct RoutingRules {
  const Major& major;
  std::uint32_t share_count = 1;
  Oid database{};  // unless it is 0, the commits of other databases are no barriers
};

// Fills in all but `chunk` and `records`. A record that cannot be decoded is left for the ordered stage to
// refuse in its turn.
void route(RoutedRecords& routed, const RoutingRules& rules);

// Whether its redo changes a tuple, rather than locks or removes some.
bool changes_tuples(RawRecord record);

// Calls `visit` with the number of each share.
void for_each_share(ShareMask shares, auto&& visit) {
  for (; shares != 0; shares &= shares - 1) visit(static_cast<std::uint32_t>(std::countr_zero(shares)));
}

}  // namespace walsift
