#include "rows/cluster/batch_merger.h"

#include <utility>

namespace walsift {
namespace {

constexpr std::size_t kGatheredBytes = 512 << 10;
constexpr std::size_t kGatheredChanges = 4096;

}  // namespace

// A small batch is copied, as it would hold on to the room of a large one.
void BatchMerger::add(const std::shared_ptr<const std::string>& database,
                      const std::shared_ptr<const ChangeBatch>& batch) {
  if (!gathered_) gathered_ = std::make_shared<ChangeBatch>();
  ChangeBatch& into = *gathered_;
  const bool is_large =
      batch->bytes.size() >= kGatheredBytes || batch->changes.size() >= kGatheredChanges / 8;
  const auto kept = [&](Bytes bytes) { return is_large ? bytes : into.bytes.copy(bytes); };
  const auto first_toast = static_cast<std::uint32_t>(into.toast_values.size());
  for (const ToastValue& value : batch->toast_values)
    into.toast_values.emplace_back(value).stored = kept(value.stored);
  for (const Change& original : batch->changes) {
    Change& change = into.changes.emplace_back(original);
    change.commit.database = database.get();
    change.before = kept(original.before);
    change.after = kept(original.after);
    change.first_toast += first_toast;
  }
  into.large_bytes += batch->large_bytes;
  into.owned.insert(into.owned.end(), batch->owned.begin(), batch->owned.end());
  into.owned.push_back(database);
  if (is_large) into.owned.push_back(batch);
  if (is_large || into.bytes.size() + into.large_bytes >= kGatheredBytes ||
      into.changes.size() >= kGatheredChanges)
    flush();
}

void BatchMerger::flush() {
  if (!gathered_) return;
  sink_has_failed_ = true;
  sink_.consume(std::exchange(gathered_, nullptr));
  sink_has_failed_ = false;
}

}  // namespace walsift
