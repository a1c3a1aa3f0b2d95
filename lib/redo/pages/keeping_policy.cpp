#include "redo/pages/keeping_policy.h"

#include <algorithm>

#include "base/memory_shares.h"

namespace walsift {
namespace {

// Of the pages' memory. A forecast may take so much, and is worth making once so much WAL has been redone.
constexpr MemoryShare kForecastShare{2};

}  // namespace

void KeepingPolicy::start_window(Lsn lsn) {
  if (lsn < forecast_.expiry()) return;
  const std::size_t memory = kForecastShare.of(options_.sizes.page_memory);
  forecast_ = {};
  if (redone_since_forecast_ <= memory) return;
  const RedoSizes& sizes = options_.sizes;
  forecast_ = listener_.forecast({.from = lsn, .overrun = sizes.window + 2 * sizes.part, .memory = memory});
  redone_since_forecast_ = 0;
}

Keeping KeepingPolicy::choose(const RoutedRecords::File& file) {
  Growth& growth = growth_[file.use.file];
  if (file.shares != 0) growth.blocks = std::max(growth.blocks, file.last_block + 1);
  growth.edited |= file.edited;
  const Keeping keeping{.limit = file.use.tuple_limit,
                        .only_grows = !growth.edited && growth.inserts > options_.append_limit &&
                                      file.use.tuple_limit == HeapPage::kWholeTuples,
                        .forecast = file.use.reports_lack && forecast_.is_known() ? &forecast_ : nullptr};
  growth.inserts += file.inserts;
  if (file.use.reports_lack) redone_since_forecast_ += file.bytes;
  has_left_out_pages_ |= (keeping.only_grows && file.inserts != 0) || keeping.forecast != nullptr;
  return keeping;
}

void KeepingPolicy::keep_pages(LocalFile file) {
  if (const auto found = growth_.find(file); found != growth_.end()) found->second.edited = true;
}

std::uint32_t KeepingPolicy::block_count(LocalFile file) const {
  const auto found = growth_.find(file);
  return found == growth_.end() ? 0 : found->second.blocks;
}

}  // namespace walsift
