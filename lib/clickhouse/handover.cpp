#include "clickhouse/handover.h"

#include <fmt/core.h>

namespace walsift {
namespace {

constexpr std::string_view kKeptFor = "Kept for";

// The entry that takes the name which this one gives up. A reload's steps bear earlier LSNs than its drops.
const Entry* find_successor(const StepContext& context) {
  const Entry& entry = context.entry;
  for (std::uint64_t number = entry.number + 1; number <= context.manifest.last_number(); ++number) {
    const Entry& next = context.manifest.entry(number);
    if (next.batch() != nullptr) continue;
    if (next.lsn > entry.lsn) break;
    const auto* const rename = std::get_if<RenameStep>(&next.action);
    if (rename != nullptr ? rename->to == entry.table
                          : std::holds_alternative<CreateStep>(next.action) && next.table == entry.table) {
      return &next;
    }
  }
  return nullptr;
}

void replace_kept_table(const StepContext& context, const TableDefinition& moving, const std::string& to,
                        const TableDefinition& kept, Replacement& move) {
  const bool keeps_its_own = !has_additions(kept);
  TableDefinition result = with_additions(moving, keeps_its_own ? moving : kept, context.warn);
  if (!keeps_its_own && has_additions(moving) && !is_same_table(result, moving))
    context.warn(
        fmt::format("it takes the place of {}, and so gets that table's additions instead of its own", to));
  result.stamp = context.stamp("Moved by");
  result.has_views = kept.has_views;
  move.create(move.spare(), result);
  move.copy(move.spare(), result, context.entry.table, moving);
  move.require_unchanged(to, kept);
  move.exchange(move.spare(), to, result);
  move.feed_views(to, result, Lsn{});
}

void copy_to_free_name(const StepContext& context, const TableDefinition& moving, const std::string& to,
                       Replacement& move) {
  TableDefinition result = moving;
  result.stamp = context.stamp("Moved by");
  move.create(move.spare(), result);
  move.copy(move.spare(), result, context.entry.table, moving);
  move.add({fmt::format("RENAME TABLE IF EXISTS {} TO {}{}", context.target.table(move.spare()),
                        context.target.table(to), context.target.on_cluster())});
}

}  // namespace

bool is_handed_over(const StepContext& context, const TableDefinition& table) {
  return table.stamp == context.stamp(kKeptFor);
}

std::optional<std::vector<Statement>> plan_handover(const StepContext& context, const std::string& to) {
  std::optional<TableDefinition> moving = context.find(context.entry.table);
  if (!moving) return std::nullopt;
  const std::optional<TableDefinition> there = context.find(to);
  const Entry* const successor =
      moving->has_views || has_additions(*moving) ? find_successor(context) : nullptr;

  Replacement move(context);
  if (there && there->stamp == context.stamp("Moved by")) {
    move.feed_views(to, *there, Lsn{});
  } else if (there && is_handed_over(context, *there)) {
    replace_kept_table(context, *moving, to, *there, move);
  } else if (successor != nullptr ||
             (moving->has_views && std::holds_alternative<DropStep>(context.entry.action))) {
    copy_to_free_name(context, *moving, to, move);
  } else {
    if (moving->has_views)
      context.warn(
          fmt::format("it becomes {}, but its materialized views keep the old name in their queries, and "
                      "would stop at ClickHouse's next start; give them the new one",
                      to));
    return std::nullopt;
  }
  move.drop(move.spare());
  if (successor == nullptr) {
    move.drop(context.entry.table);
  } else {
    moving->stamp = context.stamp(kKeptFor, successor->number);
    move.write_note(context.entry.table, *moving);
  }
  return move.take();
}

}  // namespace walsift
