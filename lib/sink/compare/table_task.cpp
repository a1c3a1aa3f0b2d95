#include "sink/compare/table_task.h"

#include <algorithm>
#include <ranges>

#include "base/human.h"
#include "base/option_names.h"

namespace walsift {
namespace {

constexpr int kMaxAttempts = 5;
// A mending may uncover more: a column comes back empty, and a forged version may lie over another.
constexpr int kMaxMendings = 6;

void add_differences(Differences& to, const Differences& more) {
  std::ranges::copy(more.defects, std::back_inserter(to.defects));
  to.missing += more.missing;
  to.changed += more.changed;
  to.extra += more.extra;
  to.forged += more.forged;
  std::ranges::copy(more.examples | std::views::take(Differences::kMaxExamples - to.examples.size()),
                    std::back_inserter(to.examples));
}

}  // namespace

Buckets TableTask::next_buckets(std::size_t max_rows) {
  const std::vector<std::uint32_t>& all = suspects_.chosen;
  looked_at_ = std::min<std::size_t>(all.size(), std::max<std::size_t>(max_rows / 2 / rows_per_bucket_, 1));
  return {suspects_.count, {all.end() - static_cast<std::ptrdiff_t>(looked_at_), all.end()}};
}

void TableTask::give_up(std::string doubt) {
  result_.doubt = std::move(doubt);
  is_done_ = true;
}

// What was written to a table that changed meanwhile may be wrong, so its search begins anew.
void TableTask::try_again(std::string doubt) {
  if (repairs_) {
    suspects_ = {};
    if (std::exchange(has_found_, false)) ++mendings_;
  }
  if (++attempts_ == kMaxAttempts) give_up(std::move(doubt));
}

void TableTask::take_fewer_buckets() {
  rows_per_bucket_ *= 4;
  if (looked_at_ == 1) give_up(worded("the rows that differ are too many for <memory>"));
}

void TableTask::conclude(Look& look, Lsn position) {
  result_.position = position;
  if (!look.check) return take_defects(look);
  TableCheck& check = *look.check;
  result_.rows = check.rows();
  unknown_ = check.rows_with_unknowns();
  if (wants_lists()) return take_lists(check);
  suspects_ = check.suspects();
  rows_per_bucket_ = check.stored_rows() / suspects_.count + 1;
  perhaps_expired_ = 0;
  if (!wants_lists()) end_search();
}

void TableTask::take_defects(Look& look) {
  for (const CopyTable& shard : look.shards) {
    if (mendings_ == 0) add_differences(result_.found, {.defects = shard.defects()});
  }
  if (repairs_ && std::ranges::any_of(look.shards, &CopyTable::is_foreign))
    return give_up("it is not walsift's to mend; rename or drop it, and run again");
  for (CopyTable& shard : look.shards) {
    if (repairs_) shard.mend_definition();
  }
  has_found_ = true;
  end_search();
}

void TableTask::take_lists(TableCheck& check) {
  const Differences found = check.finish();
  perhaps_expired_ += check.rows_perhaps_expired();
  has_found_ |= !found.empty();
  if (mendings_ == 0) add_differences(result_.found, found);
  suspects_.chosen.resize(suspects_.chosen.size() - looked_at_);
  result_.has_more = wants_lists() && has_found_ && !repairs_;
  if (!wants_lists() || result_.has_more) end_search();
}

void TableTask::end_search() {
  suspects_ = {};
  if (std::exchange(has_found_, false)) {
    is_done_ = !repairs_;
    if (++mendings_ >= kMaxMendings)
      give_up("it still differs after it was mended; something may be writing to it");
    return;
  }
  is_done_ = true;
  result_.is_mended = mendings_ > 0;
  if (unknown_ > 0)
    result_.doubt = "the source has " + count_text(unknown_, "row") + " with an unknown value";
  if (perhaps_expired_ > 0) {
    result_.doubt = "it lacks " + count_text(perhaps_expired_, "row") +
                    ", and the source does not tell whether its TTL has removed them";
  }
}

}  // namespace walsift
