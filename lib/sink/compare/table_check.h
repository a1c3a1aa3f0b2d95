// One look at one table: what ClickHouse holds, against what the source held at a position.
//
// ClickHouse is read first, and a replay may go on meanwhile. Its rows from the position on hide older
// versions, or have been merged with them. So each of those must be a change that the WAL has, and the
// source's row of that identity is left out.
//
// The first look compares a digest for each bucket. A later one lists the rows of the buckets that differed.
#pragma once

#include <deque>
#include <unordered_set>

#include "sink/compare/copy_table.h"
#include "sink/compare/table_result.h"

namespace walsift {

class TableCheck {
 public:
  struct Setup {
    Buckets buckets;       // none for the first look
    std::size_t max_rows;  // of one list
    bool repairs = false;
    std::function<bool()> may_write;  // false once the table is no longer the one of the position
  };

  // Reads ClickHouse. No table may have a defect.
  TableCheck(std::deque<CopyTable>& shards, const ComparedLayout& of, Setup setup);

  // A list was cut short.
  bool overflows() const { return overflows_; }
  bool has_too_many_later_rows() const { return later_.size() >= setup_.max_rows; }
  std::uint64_t stored_rows() const { return stored_rows_; }

  // First come all changes from the position on. For a source whose rows are of a later moment, the `first
  // images` of those changes stand for the rows that they touch.
  void take_changes(const HashedRows& rows);
  void take_first_images(const HashedRows& rows);
  void take_rows(const HashedRows& rows, bool are_later);

  // Of the first look: the buckets that differ.
  Buckets suspects();
  // Of a later one, which mends them if it `repairs`.
  Differences finish();

  std::uint64_t rows() const { return rows_; }
  std::uint64_t rows_with_unknowns() const { return unknown_; }
  std::uint64_t rows_perhaps_expired() const { return perhaps_expired_; }

 private:
  struct Digest {
    std::uint64_t rows = 0, sum = 0;

    bool operator==(const Digest&) const = default;
  };

  bool lists() const { return !chosen_.empty(); }
  void read_digests();
  void read_lists();
  void take_row(const HashedRows& rows, std::size_t row, std::vector<std::size_t>& doubtful);
  void doubt(const HashedRows& from, std::span<const std::size_t> rows);
  void settle_doubts();
  void settle_later_doubts();
  void note_wrong_rows(const HashedRows& wrong, std::span<const StoredRow* const> rivals);
  void note_stored_rows(std::span<const StoredRow> rows, std::string_view what);
  void write(HashedRows& wrong, std::span<const StoredRow* const> rivals);

  std::deque<CopyTable>& shards_;
  const ComparedLayout& of_;
  Setup setup_;
  std::vector<bool> chosen_;  // by bucket

  std::uint64_t stored_rows_ = 0;
  bool overflows_ = false;
  std::vector<Digest> surplus_;  // by bucket: ClickHouse's, less the source's
  // These are sorted by id.
  std::vector<StoredRow> later_, current_, markers_;
  std::multimap<std::size_t, std::uint64_t>
      left_out_;  // by bucket: the hashes of rows that later ones may hide
  std::unordered_set<std::uint64_t> touched_;
  HashedRows doubtful_, doubtful_later_;

  std::uint64_t rows_ = 0, unknown_ = 0, perhaps_expired_ = 0;
  Differences differences_;
};

}  // namespace walsift
