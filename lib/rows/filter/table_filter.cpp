#include "rows/filter/table_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/ascii.h"
#include "base/option_names.h"
#include "rows/filter/entry_columns.h"
#include "rows/filter/predicate.h"
#include "rows/filter/published.h"
#include "rows/tables/succession.h"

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

// The rows that pass a filter would tell of the values that it reads.
TablePlan without_excluded(TablePlan plan, const Table& table) {
  std::erase_if(plan.columns, [&](std::size_t index) { return table.excludes(table.columns[index]); });
  if (!plan.filter) return plan;
  for (const std::string& name : plan.filter->columns()) {
    if (!table.excludes(table.columns[find_column(table, name)])) continue;
    throw UsageError(fmt::format("the row filter reads the column \"{}\", which is excluded", name),
                     worded("Leave that column out with a column list in place of <exclude-column>."));
  }
  return plan;
}

void normalize_patterns(std::vector<std::string>& patterns) {
  std::set<std::string> distinct;
  for (const std::string& text : patterns) distinct.emplace(trim(text));
  patterns.assign(distinct.begin(), distinct.end());
}

std::vector<Oid> excepted_by_all(std::span<const Publication> publications) {
  std::optional<std::vector<Oid>> common;
  for (const Publication& each : publications) {
    if (std::ranges::count(each.entries, kAllTablesEntry) == 0) continue;
    if (!common) common = each.excepted;
    std::erase_if(*common, [&](Oid table) { return std::ranges::count(each.excepted, table) == 0; });
  }
  return common.value_or(std::vector<Oid>{});
}

}  // namespace

TableFilter::TableFilter(std::vector<std::string> entries, ExclusionList exclusions)
    : TableFilter(std::move(entries), std::move(exclusions), {}) {}

TableFilter::TableFilter(std::vector<std::string> entries, ExclusionList exclusions,
                         const Published& published) {
  State state{.selector = std::make_shared<EntrySelector>(entries, published.publications)};
  state.texts = std::move(entries);
  for (const Publication& publication : published.publications)
    std::ranges::copy(publication.entries, std::back_inserter(state.texts));
  for (const auto& table : published.tables) {
    state.in_snapshot.insert(table->oid);
    Bindings bindings = state.selector->published_bindings(*table);
    if (!bindings.empty()) state.published[table->oid] = std::move(bindings);
  }
  for (const auto& [oid, name] : published.schemas) {
    Bindings bindings = state.selector->schema_bindings(name);
    if (!bindings.empty()) state.schemas[oid] = std::move(bindings);
  }
  state.has_publications = !published.publications.empty();
  state_ = std::make_shared<State>(std::move(state));
  normalize_patterns(exclusions.tables);
  normalize_patterns(exclusions.columns);
  exclusions.excepted = excepted_by_all(published.publications);
  state_->excluder = excluder_for(exclusions);
  state_->exclusions = std::move(exclusions);
}

std::shared_ptr<ExclusionPatterns> TableFilter::excluder_for(const ExclusionList& exclusions) const {
  return exclusions.empty() ? nullptr : std::make_shared<ExclusionPatterns>(exclusions, state_->selector);
}

std::vector<UnmatchedEntry> TableFilter::unmatched_exclusions() const {
  return state_->excluder ? state_->excluder->unmatched() : std::vector<UnmatchedEntry>{};
}

void TableFilter::keep_dropped_tables(const BindingsByTable& saved) const {
  if (!state_->has_publications) return;
  std::set<std::string> departed, present(state_->texts.begin(), state_->texts.end());
  for (const auto& [oid, bindings] : saved) {
    for (const Binding& each : bindings) {
      if (oid == kLegacies || !each.published || !each.is_own()) continue;
      (state_->in_snapshot.contains(oid) ? present : departed).insert(each.entry);
    }
  }
  Publication kept;
  std::ranges::set_difference(departed, present, std::back_inserter(kept.entries));
  state_->selector->add(kept);
  std::ranges::copy(kept.entries, std::back_inserter(state_->texts));
}

Selection TableFilter::selection() const {
  if (state_->texts.empty()) return {.excluder = state_->excluder, .renames = state_->renames};
  return {.selector = state_->selector,
          .literal_count = state_->selector->literal_count(),
          .held = state_->published,
          .schemas = state_->schemas,
          .excluder = state_->excluder,
          .renames = state_->renames};
}

TablePlan TableFilter::plan(const Table& table) const {
  const std::vector<BoundEntry> deciders = state_->selector->deciders(table);
  try {
    return without_excluded(plan_for(deciders, table), table);
  } catch (UsageError& error) {
    error.locate(fmt::format(
        "{} for {}", deciders.front().binding->published ? worded("<publication>") : worded("<table>"),
        table.qualified_name()));
    throw;
  }
}

}  // namespace walsift
