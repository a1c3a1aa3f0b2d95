#include "sink/clickhouse/steps.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/clickhouse/alter.h"
#include "sink/clickhouse/handover.h"
#include "sink/clickhouse/sql.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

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
    const std::string definition = target_.definition(entry_.table, wanted);
    plan.counted = {
        {(step.replaces ? "CREATE OR REPLACE TABLE " : "CREATE TABLE IF NOT EXISTS ") + definition}};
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
    plan.counted.push_back(
        {fmt::format("INSERT INTO {} ({})\nSELECT {}\nFROM {} FINAL WHERE {}", table_, columns, values,
                     target_.table(step.from), sql::in_relations(step.relations))});
    return plan;
  }

  StepPlan operator()(const MarkStep& /*step*/) const {
    return {.counted = {{fmt::format(
                "ALTER TABLE {} ADD COLUMN IF NOT EXISTS _unknown Array(String) AFTER _exact", table_)}}};
  }

 private:
  StepPlan rename(const std::string& to) const {
    if (std::optional<std::vector<Statement>> handover = plan_handover(context_, to))
      return {.observed = std::move(*handover)};
    return {.counted = {target_.rename(entry_.table, to)}};
  }

  Statement has_columns(const Layout& layout) const {
    const std::string columns = sql::list(layout.all_fields(), [](const Field& field) {
      return fmt::format("({}, {})", sql::text(field.name), sql::text(clickhouse_type(field.type)));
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
  if (const std::string stamp = context.stamp("Filled by"); live->stamp != stamp) {
    result = with_additions(*draft, *live, [](const std::string& /*said when the draft was made*/) {});
    result.stamp = stamp;
    result.has_views = live->has_views;
    swap.put_in_place(draft_table, *draft, name, *live, result);
  }
  swap.feed_views(name, result, context.entry.refill_lsn);
  swap.drop(swap.spare());
  swap.drop(draft_table);
  return swap.take();
}

}  // namespace walsift
