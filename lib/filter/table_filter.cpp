#include "filter/table_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "filter/entry_columns.h"
#include "filter/predicate.h"
#include "filter/published.h"

namespace walsift {
namespace {

TablePlan plan_for(std::span<const BoundEntry> deciders, const Table& table) {
  if (deciders.empty()) return {.columns = listed_indexes({}, {}, table)};
  TablePlan plan{.columns = listed_indexes(*deciders.front().entry, *deciders.front().binding, table)};
  plan.lists_columns = !deciders.front().entry->columns.empty();
  Expression any{.kind = Expression::Kind::kOr};
  for (const auto& [entry, binding] : deciders) {
    if (listed_indexes(*entry, *binding, table) != plan.columns) {
      throw UsageError("its entries have different column lists", "Give each of them the same list.");
    }
    if (entry->where && !binding->lent)
      any.arguments.push_back(current_condition(*entry->where, *binding, table));
  }
  if (any.arguments.size() != deciders.size()) return plan;
  plan.filter = std::make_shared<const Predicate>(any, table);
  for (const auto& decider : deciders) plan.filtering_entries.insert(decider.binding->entry);
  return plan;
}

}  // namespace

TableFilter::TableFilter(std::vector<std::string> entries) : TableFilter(std::move(entries), {}) {}

TableFilter::TableFilter(std::vector<std::string> entries, const Published& published) {
  State state{.selector = std::make_shared<EntrySelector>(entries, published.publications)};
  state.texts = std::move(entries);
  for (const Publication& publication : published.publications)
    std::ranges::copy(publication.entries, std::back_inserter(state.texts));
  for (const auto& table : published.tables) {
    Bindings bindings = state.selector->published_bindings(*table);
    if (!bindings.empty()) state.published[table->oid] = std::move(bindings);
  }
  state_ = std::make_shared<const State>(std::move(state));
}

Selection TableFilter::selection() const {
  if (state_->texts.empty()) return {};
  return {.selector = state_->selector,
          .literal_count = state_->selector->literal_count(),
          .held = state_->published};
}

TablePlan TableFilter::plan(const Table& table) const {
  const std::vector<BoundEntry> deciders = state_->selector->deciders(table);
  try {
    return plan_for(deciders, table);
  } catch (UsageError& error) {
    error.locate(fmt::format("{} for {}", deciders.front().binding->published ? "--publication" : "--table",
                             table.qualified_name()));
    throw;
  }
}

}  // namespace walsift
