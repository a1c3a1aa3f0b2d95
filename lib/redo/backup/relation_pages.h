// The live tuples of one file of a PageSource, by ranges of blocks.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "redo/backup/page_source.h"

namespace walsift {

struct LiveTuple {
  Tid tid;
  DiskTuple tuple;
};

// What a range of blocks holds.
struct RangeContent {
  Arena room{kBlockSize};
  Bytes stored;                   // the backup's pages, for a PartCheck
  std::vector<LiveTuple> tuples;  // in the order of their addresses
};

// It is valid until the source advances or is released. Any thread may call its const members.
class RelationPages {
 public:
  // A chunk of a large value is the same whatever became of its transaction, so a salvage keeps those in
  // doubt.
  enum class Content : std::uint8_t { kRows, kChunks };

  // Throws if the backup lacks the file, or is seen to lack its end.
  RelationPages(PageSource& pages, const RelFile& file, Content content = Content::kRows);

  std::uint32_t block_count() const { return block_count_; }
  // False if the file was made at wal_level=minimal: the WAL then has only the rows that were written later.
  bool is_whole() const { return !overlay_.is_unlogged; }
  // Throws unless it is, with the name of the relation. A salvage notes that.
  void require_whole(std::string_view name) const;

  RangeCutter cutter() const { return {pages_->backup(), overlay_.stored, overlay_.made == Lsn{}}; }
  // Replaces what `content` holds.
  void read(const BlockRange& range, RangeContent& content) const;
  // All of it, checked, on the calling thread.
  void for_each_tuple(const std::function<void(DiskTuple)>& visit) const;

 private:
  void check_length(std::uint32_t stored_blocks) const;
  void salvage(const BlockRange& range, RangeContent& content, Losses& losses) const;

  PageSource* pages_;
  RelFile file_;
  Content content_;
  PageSource::Overlay overlay_;
  std::uint32_t block_count_;
};

// The file that a catalog means, in a database whose own tablespace is `tablespace`.
inline RelFile locate_file(Oid database, Oid tablespace, LocalFile file) {
  return {file.tablespace == Oid{} ? tablespace : file.tablespace, database, file.number};
}

// Tells the source and its backup which files are about to be read, which spares each a pass for every file.
void announce_reading(PageSource& pages, std::span<const RelFile> files);

}  // namespace walsift
