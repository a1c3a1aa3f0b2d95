// A cache of what is compiled for each table.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "base/recent_slots.h"
#include "rows/change.h"

namespace walsift {

// Keeps what one thread has compiled for each version of a table, for as long as that version exists.
template <class Plan>
class PlanCache {
 public:
  // `table` is one of the batch's. The result lives until the next call.
  template <class Compile>
  const Plan& get(const ChangeBatch& batch, const Table& table, Compile compile) {
    if (&table == last_.table && !last_.entry->owner.expired()) return last_.entry->plan;
    Recent& recent = recent_.of(raw(table.oid));
    if (&table != recent.table || recent.entry->owner.expired()) [[unlikely]] {
      recent = {&table, &find(batch, table, compile)};
    }
    last_ = recent;
    return recent.entry->plan;
  }

 private:
  struct Entry {
    std::weak_ptr<const void> owner;  // once it has expired, another table may get the address
    Plan plan;
  };
  struct Recent {
    const Table* table = nullptr;
    const Entry* entry = nullptr;
  };

  template <class Compile>
  [[gnu::noinline]] Entry& find(const ChangeBatch& batch, const Table& table, Compile compile) {
    const auto known = entries_.find(&table);
    if (known != entries_.end() && !known->second.owner.expired()) return known->second;
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.owner.expired(); });
      recent_.clear();
      last_ = {};
      sweep_at_ = 2 * entries_.size() + 16;
    }
    const auto owner = std::ranges::find(batch.owned, &table, &std::shared_ptr<const void>::get);
    Entry entry{.owner = owner == batch.owned.end() ? nullptr : *owner, .plan = compile(table)};
    return entries_.insert_or_assign(&table, std::move(entry)).first->second;
  }

  std::unordered_map<const Table*, Entry> entries_;
  std::size_t sweep_at_ = 0;
  RecentSlots<Recent> recent_;
  Recent last_;
};

}  // namespace walsift
