// The rows of TimescaleDB's hypertables that lie in compressed batches, which walsift does not read.
//
// Compressing a chunk writes its rows to a new table of batches and truncates the chunk. That changes no row,
// so the truncation is passed over. Dropping a chunk with its batches is a drop like any other. Whatever else
// happens to batches is a gap in the hypertable.
#pragma once

#include <map>
#include <set>

#include "rows/tables/schema.h"

namespace walsift {

using TablePointers = std::vector<std::shared_ptr<const Table>>;

// The hypertables of which a selected chunk may have rows in batches.
TablePointers compressed_hypertables(const Schema& schema);
// The reason and the remedy for one of them, when its rows are read from a backup.
Notice compressed_rows_gap(const Table& hypertable);

// Whether compression may have emptied this chunk.
bool may_be_compressed(const Schema& schema, const Table& chunk);

// Follows one transaction, and finds the hypertables whose changes it hides.
class CompressionWatch {
 public:
  void note_chunk_insert() { fills_a_chunk_ = true; }
  void note_new_batch(const std::shared_ptr<const Table>& batches) { filled_[batches->oid] = batches; }
  void note_changed_batches(const Schema& schema, const Table& batches);
  void note_chunk_delete(const Table& chunk);
  // True if the chunk's rows have only moved.
  bool note_truncation(const Table& chunk);
  void note_rewrite(const Table& chunk) { rewritten_.insert(chunk.root().oid); }
  void note_transition(const TableTransition& transition);
  void finish(const Schema& schema);

  void hide(const Table& chunk);
  bool is_hidden(const Table& chunk) const { return hidden_.contains(chunk.root().oid); }
  // Those that were hidden since the last call.
  TablePointers take_hidden() { return std::exchange(newly_hidden_, {}); }

 private:
  bool fills_a_chunk_ = false;
  std::map<Oid, std::shared_ptr<const Table>>
      filled_;  // new tables of batches, until their chunk is truncated
  TablePointers dropped_batches_, dropped_chunks_, made_chunks_;
  std::set<Oid> changed_;             // tables of batches
  std::set<Oid> rewritten_, hidden_;  // hypertables
  TablePointers newly_hidden_;
};

}  // namespace walsift
