#include "rows/cluster/database_decoder.h"

#include <fmt/core.h>

#include <utility>
#include "base/option_names.h"

namespace walsift {
namespace {

// The run as a whole stops between commits and tells the warnings.
DecodeOptions options_of_one(DecodeOptions options) {
  options.stop = nullptr;
  options.warn = nullptr;
  options.source.dsn.clear();
  return options;
}

WalSource with_memory(WalSource wal, std::size_t memory) {
  wal.memory = memory;
  return wal;
}

}  // namespace

DatabaseDecoder::DatabaseDecoder(const ClusterContext& context, const DatabaseLife& life,
                                 const DatabaseStart& start)
    : context_(context),
      life_(life),
      start_(start),
      name_(std::make_shared<const std::string>(life.label_at(start.next))),
      options_(options_of_one(context.options)),
      wal_(with_memory(context.wal, start.memory)),
      map_(wal_, start.near_xid),
      sources_(options_.source, wal_, context.sources.has_backup() ? context.sources.pages() : nullptr,
               life.row),
      summary_{
          .listener = [this](const std::string& text) { context_.summary.warn(subject() + ": " + text); },
          .limits_warnings = context.summary.limits_warnings} {}

std::string DatabaseDecoder::subject() const { return fmt::format("in the database \"{}\"", *name_); }

void DatabaseDecoder::set_catalog(std::optional<RolledCatalog> rolled) {
  pipeline_.reset();
  passing_doubt_.reset();
  if (!rolled) return;
  if (rolled->doubt && rolled->doubt_ends != kMaxLsn && !options_.source.trust_catalog)
    passing_doubt_ = rolled->doubt->cause;
  MoneyFormat& money = rolled->catalog.database.money;
  money = options_.source.money.value_or(money);
  money.dollars = money.dollars || options_.source.money_as_in_c;
  open_pipeline(std::move(*rolled), false);
}

void DatabaseDecoder::prepare_load() { open_pipeline(sources_.prepare_load(start_.next), true); }

void DatabaseDecoder::open_pipeline(RolledCatalog rolled, bool loads_rows) {
  pipeline_.emplace(PipelineContext{wal_, map_, sources_, options_, *this, summary_},
                    PipelineStart{.planner = Planner(map_, start_.records,
                                                     {.values_since = start_.records.lsn}, options_.follow),
                                  .progress = {start_.next, Witnesses()},
                                  .near_xid = start_.near_xid,
                                  .loads_rows = loads_rows,
                                  .watches_database = false});
  pipeline_->set_catalog(std::move(rolled));
  if (loads_rows) pipeline_->take_from_backup();
  pipeline_->await_records();
  catch_up_with_templates();
}

std::optional<std::string> DatabaseDecoder::awaits_snapshot() {
  return passing_doubt_ && pipeline_.value().doubts_a_wanted_table() ? passing_doubt_ : std::nullopt;
}

void DatabaseDecoder::describe_start(DecodeStart& start) {
  if (!pipeline_) return;
  const DecodeStart own = pipeline_->describe_start();
  start.tables.insert(start.tables.end(), own.tables.begin(), own.tables.end());
  start.selected.insert(start.selected.end(), own.selected.begin(), own.selected.end());
}

std::optional<Need> DatabaseDecoder::feed(const std::shared_ptr<const RecordChunk>& records) {
  if (!pipeline_) {
    declare_gap(*records);
    return std::nullopt;
  }
  return step([&](Pipeline& pipeline) { return pipeline.feed(records); });
}

// A load is the one step that is too long to finish after a stop is asked for.
std::optional<Need> DatabaseDecoder::load() {
  options_.stop = context_.options.stop;
  std::optional<Need> need = step(&Pipeline::load_rows);
  options_.stop = nullptr;
  return need;
}

std::optional<Need> DatabaseDecoder::step(const std::function<std::optional<Need>(Pipeline&)>& work) {
  try {
    if (std::optional<Need> need = work(pipeline_.value())) return need;
  } catch (const WalError&) {
    throw;
  } catch (const Interruption&) {
    throw;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (context_.merger.sink_has_failed()) throw;
    throw Error(error.place(), subject() + ", " + error.cause(), error.remedy());
  }
  pipeline_.value().flush();
  return std::nullopt;
}

void DatabaseDecoder::declare_gap(const RecordChunk& records) {
  for (const RawRecord raw_record : records.records) {
    if (summary_.gaps > 0) return;
    if (raw_record.rmgr() != Rmgr::kTransaction || !is_commit(xact_op(raw_record.info())) ||
        raw_record.lsn < start_.next)
      continue;
    Record record;
    const XactEnd end = wal_.visit_record(records, raw_record, record, parse_xact_end);
    const Doubt doubt = life_.why_unknown(raw_record.lsn);
    give_gap({end.xid, raw_record.lsn, end.time}, doubt.cause + ", so its changes are left out",
             doubt.remedy);
  }
}

void DatabaseDecoder::declare_unloaded() {
  DecodeStart start;
  describe_start(start);
  if (start.selected.empty()) return;
  give_gap({.lsn = start_.next},
           fmt::format("the database \"{}\" joins after the initial load, so any rows that its tables bring "
                       "along are left out",
                       *name_),
           worded("Load it in a run of its own, with <dbname> and a later <start> or backup."));
}

void DatabaseDecoder::give_gap(const Commit& commit, const std::string& reason, const std::string& remedy) {
  const auto notice = std::make_shared<const Notice>(Notice{.reason = reason, .remedy = remedy});
  const auto batch = std::make_shared<ChangeBatch>();
  batch->owned.push_back(notice);
  batch->changes.push_back({.op = Op::kGap, .commit = commit, .lsn = commit.lsn, .notice = notice.get()});
  ++summary_.gaps;
  context_.summary.warn(reason);
  consume(batch);
}

bool DatabaseDecoder::meet(const Need& need) {
  if (!pipeline_) return true;
  if (const auto* const timeline = std::get_if<need::NewTimeline>(&need)) {
    wal_.lineage = timeline->lineage;
    map_.restart();
  }
  if (!pipeline_->meet(need)) return false;
  pipeline_->flush();
  pipeline_->await_records();
  catch_up_with_templates();
  return true;
}

// The router gives a template's records only to the template's own decoder.
void DatabaseDecoder::catch_up_with_templates() {
  Pipeline& pipeline = pipeline_.value();
  while (pipeline.position() < pipeline.copied_at()) {
    try {
      const std::optional<Need> need = pipeline.advance(pipeline.copied_at());
      if (!need) return;
      pipeline.meet(*need);
    } catch (const WalError& damage) {
      if (!pipeline.meet(need::SoundWal{damage})) throw;
      summary_.warn("earlier WAL could not be used: " + damage.summary());
    }
    pipeline.await_records();
  }
}

void DatabaseDecoder::rest() {
  map_.forget_floor();
  if (pipeline_) pipeline_->rest();
  sources_.move_on(next());
}

bool DatabaseDecoder::abandon() {
  if (!pipeline_) return true;
  if (!pipeline_->abandon_scan()) return false;
  pipeline_->flush();
  return true;
}

void DatabaseDecoder::report() {
  if (pipeline_) pipeline_->check_load();
  DecodeSummary& total = context_.summary;
  total.transactions += summary_.transactions;
  total.rows += summary_.rows;
  total.rows_with_unknowns += summary_.rows_with_unknowns;
  total.gaps += summary_.gaps;
  total.trusted_catalog = total.trusted_catalog || summary_.trusted_catalog;
  for (const auto& [table, still] : summary_.unshown) total.unshown[table] |= still;
}

}  // namespace walsift
