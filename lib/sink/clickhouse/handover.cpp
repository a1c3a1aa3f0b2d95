#include "sink/clickhouse/handover.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {
namespace {

constexpr std::string_view kKeptFor = "Kept for", kInheritedBy = "Inherited by";

// A stamp cannot hold any text.
std::string moved_from(const std::string& name) {
  std::string deed = "Moved from ";
  for (const char c : name) deed += fmt::format("{:02x}", static_cast<std::uint8_t>(c));
  return deed + " by";
}

bool was_moved(const StepContext& context, const TableDefinition& table) {
  return table.stamp == context.stamp("Moved by") ||
         table.stamp == context.stamp(moved_from(context.entry.table));
}

// A table that had a name in an earlier transaction, and left with additions.
struct Predecessor {
  std::string name;
  TableDefinition table;
};

std::optional<Predecessor> find_predecessor(const StepContext& context, const std::string& name) {
  const std::optional<std::string> now = context.find_by_deed(moved_from(name));
  std::optional<TableDefinition> table =
      now && *now != context.entry.table ? context.find(*now) : std::nullopt;
  return table ? std::optional(Predecessor{*now, std::move(*table)}) : std::nullopt;
}

// One that they do not suit has only the name in common, and the predecessor may still need them.
TableDefinition inherit(const StepContext& context, const TableDefinition& heir, const Predecessor& from) {
  try {
    TableDefinition result = with_additions(heir, from.table, context.warn);
    context.warn(fmt::format("it gets what was added to {}, which had the name before", from.name));
    return result;
  } catch (const Error& error) {
    context.warn(fmt::format("it does not get what was added to {}, which had the name before, as {}",
                             from.name, error.cause()));
    return heir;
  }
}

// It stays with the export that holds it.
void release(Predecessor predecessor, Replacement& move) {
  std::string& stamp = predecessor.table.stamp;
  stamp.replace(0, stamp.find(" by "), "Moved");
  move.write_note(predecessor.name, predecessor.table);
}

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
                       TableDefinition result, std::string_view deed, Replacement& move) {
  result.stamp = context.stamp(deed);
  move.create(move.spare(), result);
  move.copy(move.spare(), result, context.entry.table, moving);
  move.add(context.target.rename(move.spare(), to));
}

std::optional<std::vector<Statement>> plan_rename(const StepContext& context, TableDefinition moving,
                                                  const std::string& to) {
  if (moving.has_views) {
    context.warn(
        fmt::format("it becomes {}, but its materialized views keep the old name in their queries, and "
                    "would stop at ClickHouse's next start; give them the new one",
                    to));
  }
  if (!has_additions(moving)) return std::nullopt;
  Replacement move(context);
  moving.stamp = context.stamp(moved_from(context.entry.table));
  move.write_note(context.entry.table, moving);
  move.add(context.target.rename(context.entry.table, to));
  return move.take();
}

// An export whose place this one has taken kept the same table, at the same drop.
bool is_earlier_copy(const StepContext& context, const TableDefinition& kept, const TableDefinition& moving) {
  return std::holds_alternative<DropStep>(context.entry.action) && kept.owner == moving.owner &&
         moving.holder == context.manifest.id && kept.holder != context.manifest.id;
}

}  // namespace

bool is_handed_over(const StepContext& context, const TableDefinition& table) {
  return table.stamp == context.stamp(kKeptFor);
}

bool was_handed_over(const TableDefinition& table) { return table.stamp.starts_with(kKeptFor); }

bool is_heir(const StepContext& context, const TableDefinition& table) {
  return table.stamp == context.stamp(kInheritedBy);
}

bool plan_heir(const StepContext& context, const TableDefinition& wanted, bool is_made, Replacement& make) {
  const std::optional<Predecessor> predecessor = find_predecessor(context, context.entry.table);
  if (!predecessor) return is_made;
  if (!is_made) {
    TableDefinition result = inherit(context, wanted, *predecessor);
    result.stamp = context.stamp(kInheritedBy);
    make.create(context.entry.table, result);
  }
  release(*predecessor, make);
  return true;
}

std::optional<std::vector<Statement>> plan_handover(const StepContext& context, const std::string& to) {
  std::optional<TableDefinition> moving = context.find(context.entry.table);
  if (!moving) return std::nullopt;
  const std::optional<TableDefinition> there = context.find(to);
  if (there && is_earlier_copy(context, *there, *moving)) {
    Replacement clear(context);
    clear.drop(to);
    clear.add(guard("1", "", "the step is planned anew", ""));
    return clear.take();
  }
  const Entry* const successor =
      moving->has_views || has_additions(*moving) ? find_successor(context) : nullptr;
  const bool is_moved = there && was_moved(context, *there);
  const std::optional<Predecessor> predecessor =
      !there || is_moved ? find_predecessor(context, to) : std::nullopt;

  Replacement move(context);
  if (is_moved) {
    move.feed_views(to, *there, Lsn{});
  } else if (there && is_handed_over(context, *there)) {
    replace_kept_table(context, *moving, to, *there, move);
  } else if (predecessor) {
    copy_to_free_name(context, *moving, to, inherit(context, *moving, *predecessor), "Moved by", move);
  } else if (successor != nullptr) {
    copy_to_free_name(context, *moving, to, *moving, "Moved by", move);
  } else if (moving->has_views && std::holds_alternative<DropStep>(context.entry.action)) {
    const std::string deed = has_additions(*moving) ? moved_from(context.entry.table) : "Moved by";
    copy_to_free_name(context, *moving, to, *moving, deed, move);
  } else {
    return plan_rename(context, std::move(*moving), to);
  }
  if (predecessor) release(*predecessor, move);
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
