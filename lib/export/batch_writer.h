#pragma once

#include <map>
#include <unordered_map>

#include "base/thread_pool.h"
#include "batch/converter.h"
#include "batch/file_format.h"
#include "export/folder.h"

namespace walsift {

struct ExportCounts {
  std::uint64_t rows = 0, files = 0, bytes = 0, steps = 0;
  std::uint64_t unknown = 0;                     // values marked in `_unknown`
  std::map<std::string, std::uint64_t> inexact;  // values in `_exact`, by "table.column"

  void add(const ExportCounts& other);
};

// Turns row changes into staged batch files, and numbers those and the steps between them.
//
//   pool: changes to blocks -> gather by table -> pool: encode -> gather by table -> own threads: write, sync
//
// The gathering happens on the calling thread, and only moves buffers unless they are small.
class BatchWriter {
 public:
  struct Staged {
    std::vector<Entry> entries;
    ExportCounts counts;
  };

  BatchWriter(Folder folder, const FileFormat& format, TableFilter filter, ThreadPool& pool, std::size_t memory,
              std::uint64_t last_number);

  void begin_batch(std::shared_ptr<const ChangeBatch> batch) { batch_ = std::move(batch); }
  void add_row(const std::shared_ptr<const Plan>& plan, std::size_t index) {
    if (runs_.empty() || runs_.back().plan != plan || runs_.back().end != index) runs_.push_back({plan, index, index});
    ++runs_.back().end;
  }
  void end_batch();

  // The step comes after all rows so far of its table.
  void add_step(Entry step);
  // Ends the table's open file, so that the next entry comes after its rows.
  void end_file(Oid table);

  // All that was added since the last call, written and synced.
  Staged flush();

 private:
  struct OpenFile {
    std::shared_ptr<const Destination> destination;
    std::vector<Chunk> chunks;
    std::size_t chunk_rows = 0, chunk_memory = 0;
    Lsn chunk_commit;  // the last one in `chunks`
    Block tail;        // too small to be encoded yet
    Lsn tail_commit;

    std::size_t memory() const { return chunk_memory + tail.memory(); }
  };
  struct Encoded {
    Oid table;
    Lsn last_commit;
    Chunk chunk;
  };
  struct Written {
    std::size_t entry;  // index into `staged_.entries`
    std::size_t memory;
    BatchFile file;
  };

  void gather(ConvertedRows rows);
  void gather(Encoded encoded);
  void gather(Written written);
  void count(const ConvertedRows& rows);
  void submit_runs();
  void finish_conversions();
  void finish_encodings();
  void free_memory();
  void write(OpenFile file);

  const Folder folder_;
  const FileFormat& format_;
  const std::size_t memory_;
  std::uint64_t last_number_;
  Staged staged_;
  Converter converter_;
  std::shared_ptr<const ChangeBatch> batch_;
  std::vector<Run> runs_;
  std::unordered_map<Oid, OpenFile> open_;
  std::size_t open_memory_ = 0, writing_memory_ = 0;

  ThreadPool file_threads_;
  OrderedJobs<std::vector<ConvertedRows>> conversions_;
  OrderedJobs<Encoded> encodings_;
  OrderedJobs<Written> writes_;
};

}  // namespace walsift
