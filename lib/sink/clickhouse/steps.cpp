#include "sink/clickhouse/steps.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/clickhouse/alter.h"
#include "sink/clickhouse/former_names.h"
#include "sink/clickhouse/handover.h"
#include "sink/clickhouse/partitions.h"
#include "sink/clickhouse/past.h"
#include "sink/clickhouse/sql.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

bool goes_by_address(const TableDefinition& table) {
  return sql::names_in(table.clause("ORDER BY")).contains("_tid");
}

class StepTranslator {
 public:
  explicit StepTranslator(const StepContext& context)
      : context_(context),
        target_(context.target),
        entry_(context.entry),
        table_(target_.table(context.table())) {}

  StepPlan operator()(const BatchFile& /*batch*/) const { return {}; }

  // An export of the next range finds the table there, and goes on with it.
  StepPlan operator()(const CreateStep& step) const {
    TableDefinition wanted = TableDefinition::plain(step.layout, context_.owner());
    wanted.stamp = context_.stamp("Made by");
    const std::optional<TableDefinition> live = context_.find(entry_.table);
    const bool is_ours = live && live->owner == wanted.owner;
    Replacement aside(context_);
    aside.add_all(target_.make_room(entry_.table));
    const bool is_aside = context_.table() != entry_.table;
    const bool may_inherit = !live || is_heir(context_, *live);
    if (!may_inherit &&
        ((step.replaces && context_.may_replace(*live)) || is_aside || is_handed_over(context_, *live))) {
      aside.begin_draft(context_, with_additions(wanted, *live, context_.warn), *live);
      return {.observed = aside.take()};
    }
    if (context_.has_draft) aside.drop(context_.draft());  // an export that was given up left it
    if (may_inherit && plan_heir(context_, wanted, live.has_value(), aside))
      return {.observed = aside.take()};
    StepPlan plan{.observed = aside.take()};
    if (!is_ours) {
      plan.observed.push_back(table_guard(
          fmt::format("countIf(NOT startsWith(comment, {})) > 0", sql::text(wanted.owner)),
          target_.from_tables(entry_.table), "exists, and walsift did not make it from this source table"));
      if (live && !live->owner.empty()) {
        plan.observed.back().remedy = worded(
            "If this source has taken that one's place, as after pg_upgrade, give <take-over> and "
            "<initial-load>. Else rename or drop the table, or give another <target-database>.");
      }
    }
    if (is_ours && !step.replaces && goes_by_address(*live) != goes_by_address(wanted)) {
      throw Error(fmt::format("the table goes by {}, and this export does not",
                              goes_by_address(*live) ? "its rows' addresses" : "a key"),
                  worded("Go on with the export that made it, or begin a new one with <initial-load>."));
    }
    const std::string definition = target_.definition(entry_.table, wanted);
    plan.counted = {with_remedy(
        {(step.replaces ? "CREATE OR REPLACE TABLE " : "CREATE TABLE IF NOT EXISTS ") + definition}, wanted)};
    if (step.replaces) return plan;
    plan.counted.push_back(has_columns(step.layout));
    if (is_ours) {
      aside.write_note(entry_.table, wanted);
      plan.counted.push_back(aside.take().back());
    }
    return plan;
  }

  StepPlan operator()(const RenameStep& step) const { return rename(step.to); }

  StepPlan operator()(const DropStep& step) const {
    if (!step.kept_as.empty()) return rename(step.kept_as);
    if (const auto live = context_.find(entry_.table); live && keeps_past(*live)) {
      Replacement keep(context_);
      retire_replaced(context_, entry_.table, *live, false, keep);
      return {.observed = keep.take()};
    }
    return {.counted = {{fmt::format("DROP TABLE IF EXISTS {}{}", table_, target_.on_cluster())}}};
  }

  StepPlan operator()(const TruncateStep& step) const {
    const std::string emptied = sql::in_relations(step.relations);
    if (const auto live = entry_.refill == Refill::kBegins ? context_.find(entry_.table) : std::nullopt) {
      const TableDefinition draft = with_additions(*live, *live, context_.warn);
      Replacement aside(context_);
      aside.begin_draft(context_, draft, *live);
      if (!step.relations.empty())
        aside.copy(context_.draft(), draft, entry_.table, *live, fmt::format(" WHERE NOT ({})", emptied));
      return {.observed = aside.take()};
    }
    const std::optional<TableDefinition> table = context_.find(context_.table());
    if (table && keeps_past(*table)) {
      Replacement removal(context_);
      delete_current_rows(context_, *table, step.relations, removal);
      return {.observed = removal.take()};
    }
    if (table && table->clauses.contains("PARTITION BY") && !step.relations.empty() && !context_.begun)
      return {.observed = plan_partition_removal(context_, step.relations)};
    if (step.relations.empty())
      return {.counted = {{fmt::format("TRUNCATE TABLE {}{}", table_, target_.on_cluster())}}};
    return {.counted = {{fmt::format("ALTER TABLE {} DELETE WHERE {}", table_, emptied)}}};
  }

  // One that changes nothing is there to end a refill.
  StepPlan operator()(const AlterStep& step) const {
    if (step.before == step.after && step.fills.empty() && step.relabels.empty()) return {};
    return plan_alter(context_, step);
  }

  // The rows get a new version, so that they beat any tombstone that their keys left in the table earlier.
  StepPlan operator()(const CopyStep& step) const {
    const std::vector<Field> fields = step.layout.all_fields();
    const std::string columns = sql::list(fields, [](const Field& field) { return sql::name(field.name); });
    const std::string values = sql::list(fields, [&](const Field& field) {
      if (field.name == "_lsn") return fmt::format("toUInt64({})", entry_.lsn.value);
      return field.name == "_seq" ? fmt::format("toUInt64({})", step.seq) : sql::name(field.name);
    });
    StepPlan plan{.counted = target_.catch_up(step.from)};
    const std::optional<TableDefinition> from = context_.find(step.from);
    const std::string moving = sql::in_relations(step.relations);
    const std::string rows = from && keeps_past(*from)
                                 ? current_rows(target_, step.from, *from, moving)
                                 : fmt::format("{} FINAL WHERE {}", target_.table(step.from), moving);
    plan.counted.push_back(
        {fmt::format("INSERT INTO {} ({})\nSELECT {}\nFROM {}", table_, columns, values, rows)});
    return plan;
  }

  StepPlan operator()(const MarkStep& /*step*/) const {
    return {.counted = {{fmt::format(
                "ALTER TABLE {} ADD COLUMN IF NOT EXISTS _unknown Array(String) AFTER _exact", table_)}}};
  }

  StepPlan operator()(const RewindStep& /*step*/) const {
    return {.counted = {{fmt::format("ALTER TABLE {} DELETE WHERE _lsn >= {}", table_, entry_.lsn.value)}}};
  }

 private:
  StepPlan rename(const std::string& to) const {
    if (target_.locate(to) == target_.locate(entry_.table)) return {};
    StepPlan plan{.observed = target_.make_room(to)};
    if (std::optional<std::vector<Statement>> handover = plan_handover(context_, to)) {
      std::ranges::move(*handover, std::back_inserter(plan.observed));
    } else {
      plan.counted = {target_.rename(entry_.table, to)};
    }
    return plan;
  }

  Statement has_columns(const Layout& layout) const {
    const std::string columns = sql::list(layout.all_fields(), [](const Field& field) {
      return fmt::format("({}, {})", sql::text(field.name),
                         sql::text(without_low_cardinality(stored_type(field))));
    });
    constexpr std::string_view kPlainType = R"(replaceRegexpOne(type, 'LowCardinality\\((.*)\\)', '\\1'))";
    return table_guard(fmt::format("NOT hasAll(groupArray((name, {})), [{}])", kPlainType, columns),
                       target_.from_columns(entry_.table),
                       "exists with other columns than this export begins with");
  }

  static Statement table_guard(std::string_view condition, std::string_view rest, std::string_view problem) {
    return guard(condition, rest, fmt::format("the table {}", problem),
                 worded("Rename or drop it, or give another <target-database>."));
  }

  const StepContext& context_;
  const Target& target_;
  const Entry& entry_;
  const std::string table_;
};

}  // namespace

StepPlan plan_step(const StepContext& context) {
  return std::visit(StepTranslator(context), context.entry.action);
}

std::optional<Entry> in_barest_design(const Entry& step, const Manifest& manifest) {
  Entry bare = step;
  auto* const create = std::get_if<CreateStep>(&bare.action);
  auto* const alter = std::get_if<AlterStep>(&bare.action);
  const auto table = manifest.tables.find(step.oid);
  if ((create == nullptr && alter == nullptr) || table == manifest.tables.end()) return std::nullopt;
  Layout& layout = create != nullptr ? create->layout : alter->after;
  const std::optional<Layout>& latest = table->second.layout;
  if (layout.design.checksum == 0 || !latest || latest->design.checksum == layout.design.checksum)
    return std::nullopt;
  layout = barest_design(std::move(layout));
  return bare;
}

bool completes_draft(const Entry& entry) {
  return entry.refill == Refill::kEnds ||
         (entry.refill == Refill::kNone && std::holds_alternative<CreateStep>(entry.action));
}

std::vector<Statement> plan_swap(const StepContext& context) {
  const std::string &name = context.entry.table, draft_table = context.draft();
  const std::optional<TableDefinition> live = context.find(name), draft = context.find(draft_table);
  if (!draft) return {};
  if (!live) {
    throw Error("the table was dropped or renamed in ClickHouse while it was filled again",
                worded("Undo that and run again, or begin a new export with <initial-load>."));
  }
  Replacement swap(context);
  TableDefinition result = *live;
  std::map<std::string, std::optional<TableDefinition>> replaced;  // where the old table is after the move
  if (const std::string stamp = context.stamp("Filled by"); live->stamp != stamp) {
    result = with_additions(*draft, *live, [](const std::string& /*said when the draft was made*/) {});
    result.stamp = stamp;
    result.has_views = live->has_views;
    std::ranges::move(former_names(context, *live, result), std::back_inserter(result.columns));
    pass_past_on(context, *live, *draft, swap);
    replaced[swap.put_in_place(draft_table, *draft, name, *live, result)] = live;
  } else if (std::optional<TableDefinition> spare = context.find(swap.spare())) {
    replaced[swap.spare()] = std::move(spare);
  } else if (draft->awaits_draft) {
    replaced[draft_table] = draft;
  }
  swap.feed_views(name, result, context.entry.refill_lsn);
  for (const std::string& aside : {swap.spare(), draft_table}) {
    const TableDefinition old = replaced[aside].value_or(TableDefinition());
    retire_replaced(context, aside, old,
                    keeps_past(old) && (was_handed_over(old) || can_take_past(context.target, old, result)),
                    swap);
  }
  return swap.take();
}

}  // namespace walsift
