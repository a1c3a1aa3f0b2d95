// What the rows that a stretch of WAL changes were like before it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_set>

#include "rows/row_reader.h"
#include "sink/columnar/layout.h"

namespace walsift {

// The first change of a row holds its old image, or shows that there was no such row.
class FirstImages {
 public:
  // The layout of a table, by the oid of its root; null to pass over it.
  using Find = std::function<const Layout*(Oid)>;

  FirstImages(Find find, std::size_t memory) : find_(std::move(find)), memory_(memory) {}

  // Takes the batches in order, and gives the changes that put back the rows which this one is the first to
  // touch. They have the commit and the place of the change that they undo.
  std::shared_ptr<ChangeBatch> undo(const std::shared_ptr<const ChangeBatch>& batch);

  // The tables whose definition, partitions, files or rows have changed in some other way, and those with
  // more changed rows than the memory holds. What was given of them is void.
  bool is_upset(Oid root) const { return upsets_all_ || upset_.contains(root); }
  // It grows whenever there are more of them.
  std::size_t upsets() const { return upset_.size() + (upsets_all_ ? 1 : 0); }

 private:
  void upset(Oid root);
  void take_notice(const Change& change);
  void undo_row(const ChangeBatch& batch, const Change& change, const Layout& layout, ChangeBatch& undone);
  bool is_first(Oid root, std::string identity);

  Find find_;
  std::size_t memory_, used_ = 0;
  RowReader reader_;
  std::map<Oid, std::unordered_set<std::string>> seen_;
  std::set<Oid> upset_;
  bool upsets_all_ = false;
};

// A table that a change of the batch points to, for use after the batch has gone.
std::shared_ptr<const Table> shared_table(const ChangeBatch& batch, const Table& table);

}  // namespace walsift
