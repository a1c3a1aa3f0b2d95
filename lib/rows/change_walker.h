// Goes through the changes of a batch, and makes those of its sequels on the way.
#pragma once

#include "redo/pending_change.h"
#include "rows/change.h"

namespace walsift {

// A place counts the changes and sequels before it, and must not fall from call to call.
class ChangeWalker {
 public:
  explicit ChangeWalker(const ChangeBatch& batch) : changes_(batch.changes), rest_(batch.sequels) {}

  // A sequel lives until the next call.
  const Change& at(std::size_t place) {
    pass_sequels_before(place);
    if (rest_.empty() || place <= rest_.front().head) return changes_[place - passed_];
    const Sequels& sequels = rest_.front();
    if (made_from_ != &sequels) made_ = changes_[sequels.head - passed_];
    made_from_ = &sequels;
    const PendingChange& row = sequels.rows[place - sequels.head - 1];
    made_.index = row.index;
    made_.lsn = row.lsn;
    made_.old_tid = row.old_tid;
    made_.new_tid = row.new_tid;
    made_.before = row.before;
    made_.after = row.after;
    return made_;
  }

  // The place of the next change that is no sequel.
  std::size_t next_head(std::size_t place) {
    pass_sequels_before(place);
    if (rest_.empty() || place < rest_.front().head) return place + 1;
    return rest_.front().head + rest_.front().count + 1;
  }

 private:
  void pass_sequels_before(std::size_t place) {
    for (; !rest_.empty() && rest_.front().head + rest_.front().count < place; rest_ = rest_.subspan(1))
      passed_ += rest_.front().count;
  }

  std::span<const Change> changes_;
  std::span<const Sequels> rest_;
  std::size_t passed_ = 0;  // the sequels before `rest_`
  const Sequels* made_from_ = nullptr;
  Change made_;
};

}  // namespace walsift
