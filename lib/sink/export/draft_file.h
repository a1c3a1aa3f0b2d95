// A batch file while it is being written.
#pragma once

#include <deque>
#include <mutex>

#include "base/file.h"
#include "sink/columnar/converter.h"
#include "sink/columnar/file_format.h"
#include "sink/export/entry.h"

namespace walsift {

// Rows that go to the disk together, and make a row group in Parquet.
struct ChunkGroup {
  std::vector<Chunk> chunks;
  std::size_t chunk_rows = 0, chunk_memory = 0;
  Block tail;  // too small to be encoded yet

  std::size_t memory() const { return chunk_memory + tail.memory(); }
};

// A batch file that is written while its rows still come. One thread adds groups, and any may write them.
class DraftFile {
 public:
  DraftFile(std::string path, const FileFormat& format, std::shared_ptr<const Destination> destination)
      : path_(std::move(path)), format_(format), destination_(std::move(destination)) {}

  void add(ChunkGroup group);
  // Writes the groups that were added, in their order, and has the disk start on them.
  void write();
  // After a `write`. It holds up no other call.
  void sync_early() { file_.value().sync_data(); }
  // Writes the rest, syncs the file if asked to, and moves it to `path`. The result lacks a name.
  BatchFile finish(const std::string& path, bool syncs);

 private:
  std::optional<ChunkGroup> take_group();
  void write_groups(const std::string& path);
  void append(Bytes bytes);
  void write_out(Bytes bytes);
  void flush();

  const std::string path_;
  const FileFormat& format_;
  const std::shared_ptr<const Destination> destination_;

  std::mutex queue_mutex_;
  std::deque<ChunkGroup> queue_;

  std::mutex file_mutex_;  // for all below, but `sync_early` needs none, as the file is set only once
  std::optional<File> file_;
  std::unique_ptr<ChunkJoiner> joiner_;
  Buffer pending_;
  BatchFile written_;
};

}  // namespace walsift
