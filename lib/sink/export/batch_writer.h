// The way from row changes to the files of an export.
#pragma once

#include <map>
#include <unordered_map>

#include "base/early_syncs.h"
#include "rows/slice_jobs.h"
#include "sink/export/draft_file.h"
#include "sink/export/folder.h"
#include "sink/export/parked_blocks.h"

namespace walsift {

struct ExportCounts {
  std::uint64_t rows = 0, files = 0, bytes = 0, steps = 0;
  std::uint64_t unknown = 0;                     // values marked in `_unknown`
  std::map<std::string, std::uint64_t> inexact;  // values in `_exact`, by "table.column"
  std::map<Oid, std::uint64_t> table_rows;

  void add(const ExportCounts& other);
};

// Turns row changes into staged batch files, and numbers those and the steps between them.
//
//   pool: changes to blocks -> gather by table -> pool: encode -> gather by table -> own threads: write, sync
//
// The gathering happens on the calling thread, and only moves buffers unless they are small. A block that is
// large enough is encoded at once, while it is in the cache.
class BatchWriter {
 public:
  struct Staged {
    std::vector<Entry> entries;
    ExportCounts counts;
    std::map<Oid, FirstMarker> first_markers;
    std::set<Oid> with_later_versions;
    std::map<Oid, std::set<std::int16_t>> stand_ins;
  };

  BatchWriter(Folder folder, const FileFormat& format, TableFilter filter, ThreadPool& pool,
              std::size_t memory, std::uint64_t last_number);

  Audience audience() const { return format_.audience; }

  void begin_batch(std::shared_ptr<const ChangeBatch> batch) { batch_ = std::move(batch); }
  void add_rows(const std::shared_ptr<const Plan>& plan, std::size_t begin, std::size_t end) {
    rows_.add(plan, begin, end);
  }
  void end_batch();

  // The step comes after all rows so far of its table.
  void add_step(Entry step);
  // Ends the table's open file, so that the next entry comes after its rows.
  void end_file(Oid table);

  // Returns once no batch is read any more.
  void finish_conversions();
  // Ends every open file, and does not wait for the disk.
  void end_files();
  // All that was added since the last call, written and synced.
  Staged flush();

 private:
  // Rows that are too few to be encoded yet. Only the smallest blocks are joined at once.
  struct Tail {
    ParkedBlocks::Ticket parked;  // they come before the blocks
    std::vector<Block> blocks;
    std::size_t size = 0, memory = 0;

    void add(Block block);
    Block join();
  };
  struct OpenFile {
    std::shared_ptr<const Destination> destination;
    ChunkGroup group;
    Tail tail;
    Lsn first_commit;
    Lsn chunk_commit, tail_commit;     // the last one in its chunks, and in the tail
    std::shared_ptr<DraftFile> draft;  // has the groups before
    std::size_t drafted_rows = 0, drafted_size = 0;
  };
  struct Converted {
    ConvertedRows rows;
    Chunk chunk;  // stands in for the block, if it has rows
  };
  struct Encoded {
    Oid table;
    Lsn last_commit;
    Chunk chunk;
  };
  struct Written {
    std::size_t memory;
    std::optional<std::size_t> entry;  // once the file is whole: its index into `staged_.entries`
    BatchFile file;
    std::shared_ptr<DraftFile> draft;  // until then
  };

  std::vector<Converted> convert(const ChangeBatch& batch, const PlannedRows& planned, ChangeSlice& slice);
  void gather(Converted converted);
  void gather(Encoded encoded);
  void gather(Written written);
  void count(const ConvertedRows& rows);
  void submit_rows();
  void encode_tail(OpenFile& file);
  void park(Tail& tail);
  void unpark(Tail& tail);
  void finish_encodings();
  void free_memory();
  std::size_t add_to_draft(OpenFile& file);
  void write_group(OpenFile& file);
  void finish_file(OpenFile file);

  const Folder folder_;
  const FileFormat& format_;
  const std::size_t memory_;
  std::uint64_t last_number_;
  Staged staged_;
  std::vector<Lsn> first_commits_;  // of the batches in `staged_`
  Converter converter_;
  std::shared_ptr<const ChangeBatch> batch_;
  PlannedRows rows_;
  std::unordered_map<Oid, OpenFile> open_;
  std::size_t open_memory_ = 0, writing_memory_ = 0;
  std::size_t open_drafts_ = 0, drafts_ = 0;
  ParkedBlocks parked_;
  std::optional<File> unsynced_in_;  // the folder, while it has files that were not synced one by one

  ThreadPool file_threads_;
  SliceJobs<std::vector<Converted>> conversions_;
  OrderedJobs<Encoded> encodings_;
  OrderedJobs<Written> writes_;
  EarlySyncs early_syncs_;
};

}  // namespace walsift
