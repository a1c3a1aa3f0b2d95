#include "catalog/timescale.h"

#include <algorithm>

#include "base/ascii.h"

namespace walsift {
namespace {

// Such as _hyper_1_2_chunk. The part before the last number is the user's choice.
bool is_chunk_name(std::string_view name) {
  constexpr std::string_view kEnd = "_chunk";
  if (!name.ends_with(kEnd)) return false;
  name.remove_suffix(kEnd.size());
  return !name.empty() && is_digit(name.back());
}

}  // namespace

bool has_timescale(const Catalog& catalog) {
  return std::ranges::any_of(catalog.all<NamespaceRow>(),
                             [](const auto& each) { return each.second.name == "_timescaledb_catalog"; });
}

// Up to release 2.22 a trigger marks the hypertable. Nothing but a chunk may inherit from one.
bool is_chunk(const Catalog& catalog, const ClassRow& relation) {
  const auto links = catalog.parts<InheritsRow>(relation.oid);
  if (relation.is_partition || std::ranges::distance(links) != 1) return false;
  const auto* const schema = catalog.find<NamespaceRow>(relation.schema);
  const bool is_marked = std::ranges::any_of(catalog.parts<TriggerRow>(links.begin()->second.parent),
                                             [](const auto& each) { return each.second.marks_hypertable(); });
  return (is_marked || is_chunk_name(relation.name) ||
          (schema != nullptr && schema->name == "_timescaledb_internal")) &&
         has_timescale(catalog);
}

// Up to 2.13 their parent has the columns too, and no rows.
bool has_columns_of_batches(const Table& table) {
  return table.column_named("_ts_meta_count") != nullptr &&
         !table.name.starts_with("_compressed_hypertable_");
}

bool is_named_after(const Table& batches, const Table& chunk) {
  return batches.name == chunk.name + "_compressed";
}

bool may_hold_batches_of(const Table& batches, const Table& chunk) {
  const auto is_own = [](const Column& column) { return column.name.starts_with("_ts_meta_"); };
  const auto is_shared = [&](const Column& column) { return batches.column_named(column.name) != nullptr; };
  return std::ssize(batches.columns) - std::ranges::count_if(batches.columns, is_own) ==
             std::ssize(chunk.columns) &&
         std::ranges::all_of(chunk.columns, is_shared);
}

}  // namespace walsift
