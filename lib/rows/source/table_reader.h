// The content of tables as of one LSN, the position of a PageSource, as batches of kReload changes.
//
//   pool: blocks to rows -> in order: checksums, and a table's TOAST index -> pool: large values -> in order
//
// The batches are the same for any number of threads and any memory. A salvage gives only whole rows.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "redo/backup/toast_index.h"
#include "rows/change.h"
#include "rows/source/load_point.h"

namespace walsift {

class TableReader {
 public:
  // A table or a partition that has rows of its own.
  struct Relation {
    std::shared_ptr<const Table> table;
    RelFile file;
    std::optional<RelFile> toast;
    std::vector<bool> wanted_columns;  // the large values of the others are left out
  };

  struct Rows {
    std::shared_ptr<ChangeBatch> batch;  // null if this step has found none
    std::size_t relation = 0;            // an index into those that were given
  };

  // `relations` come out in their order. With `from` it is that of their oids, and the rows before it are
  // left out. Throws if the backup and the WAL do not hold one of the relations.
  TableReader(PageSource& pages, std::vector<Relation> relations, ThreadPool& pool, std::size_t memory,
              RowAddress from = {});

  bool is_done() const { return given_.relation == sources_.size(); }
  // Does about a megabyte of work.
  Rows next();
  // A damaged file may show only at its end. This reads on until the rows so far are known to be sound.
  void vouch() { check_.settle(); }

  // Every row before this has been given.
  RowAddress position() const;
  // The relations that may have further rows.
  std::vector<const Table*> unfinished() const;
  // In bytes of the files of the relations from the first row's on.
  std::uint64_t done() const;
  std::uint64_t total() const { return total_; }

 private:
  struct Source {
    Relation relation;
    std::optional<RelationPages> rows, chunks;  // none if it lies before the first row
    std::uint64_t bytes_before = 0;

    std::uint32_t block_count() const { return rows ? rows->block_count() : 0; }
  };
  struct Cursor {
    std::size_t relation = 0;
    Tid row;
  };
  // A batch that may still lack its large values.
  struct Piece {
    Rows rows;
    Cursor end;
    std::vector<std::uint32_t> value_sizes;  // for each of the batch's `toast_values`, as it is stored
  };
  struct Scanned {
    BlockRange range;
    std::shared_ptr<const RangeContent> content;
    std::vector<Piece> pieces;
  };

  Cursor skip_ends(Cursor cursor) const;
  void submit_scans();
  Scanned scan(Cursor from, const BlockRange& range) const;
  static void add_row(Piece& piece, const Relation& relation, const LiveTuple& live, Lsn lsn);
  bool submit_piece();
  bool prepare_index(std::size_t relation);
  static void fetch_values(Piece& piece, const ToastIndex* index);
  void drop_incomplete_rows(Rows& rows) const;

  PageSource& pages_;
  ThreadPool& pool_;
  const std::size_t memory_;
  std::vector<Source> sources_;
  std::uint64_t total_ = 0;

  Cursor submitted_, given_;
  std::optional<RangeCutter> ranges_;  // of the relation that is being submitted
  PartCheck check_;
  std::deque<Piece> pieces_;
  std::unique_ptr<ToastIndex> index_;
  std::size_t indexed_relation_ = SIZE_MAX;
  std::size_t fetching_bytes_ = 0;

  OrderedJobs<Scanned> scans_;
  OrderedJobs<Piece> fetches_;
};

}  // namespace walsift
