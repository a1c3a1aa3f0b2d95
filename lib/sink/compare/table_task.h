// The course of one table's comparison, from look to look.
//
//   digests -> equal
//           -> lists of the buckets that differ, as many at a time as the memory holds
//                -> nothing after all, or differences -> with a repair, the digests again
#pragma once

#include "sink/compare/source_pass.h"

namespace walsift {

class TableTask {
 public:
  TableTask(std::string name, bool repairs) : repairs_(repairs), result_{std::move(name)} {}

  const TableResult& result() const { return result_; }
  bool is_done() const { return is_done_; }
  bool wants_lists() const { return !suspects_.chosen.empty(); }
  // How many rows the next lists would have, were there room for all.
  std::uint64_t listed_rows() const { return suspects_.chosen.size() * rows_per_bucket_; }
  // Those of the next look, for about half of `max_rows`.
  Buckets next_buckets(std::size_t max_rows);

  void give_up(std::string doubt);
  // The look has shown nothing. It is given up after some of those.
  void try_again(std::string doubt);
  // Its lists were longer than expected.
  void take_fewer_buckets();
  // Lets the look mend what it has found.
  void conclude(Look& look, Lsn position);

 private:
  void take_defects(Look& look);
  void take_lists(TableCheck& check);
  void end_search();

  const bool repairs_;
  TableResult result_;
  bool is_done_ = false;
  int attempts_ = 0, mendings_ = 0;

  // Of one search.
  Buckets suspects_;
  std::size_t looked_at_ = 0;  // the last so many of those
  std::uint64_t rows_per_bucket_ = 1, unknown_ = 0, perhaps_expired_ = 0;
  bool has_found_ = false;
};

}  // namespace walsift
