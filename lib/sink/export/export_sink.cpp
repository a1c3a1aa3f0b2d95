#include "sink/export/export_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/memory_shares.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "rows/change_walker.h"
#include "sink/columnar/native.h"
#include "sink/columnar/parquet/parquet.h"
#include "sink/export/entry_changes.h"
#include "sink/export/refills.h"
#include "sink/export/resumption.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

// Time enough for a loader to ask ClickHouse two questions.
constexpr auto kNoticeOfCheckpoint = 30ms;

double seconds_since(Timestamp time) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return std::max(0.0, now.count() - (static_cast<double>(time) + kUnixMicrosAtEpoch) / kMicrosPerSecond);
}

// A definition that the options do not suit is refused when its turn comes, unless a reload has covered it.
bool is_keyless(const TableChoice& choice, const Table& root) {
  try {
    return choice.layout(root).key.empty();
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace

ExportSink::ExportSink(Context& context, std::optional<ExportSettings> settings)
    : context_(context),
      settings_(std::move(settings)),
      choice_(context.options.filter, context.options.mapping),
      values_(std::make_shared<ChosenValues>(context.options.filter, context.folder.manifest().id)),
      writer_(context.folder.folder(),
              context.options.format == "parquet" ? parquet_format() : native_format(),
              context.options.filter, context.pool, kSinkShare.of(context.options.decode.memory),
              context.folder.manifest().last_number()),
      tables_(context.folder.manifest(), writer_, context.stand_ins, choice_.designs()),
      schema_(tables_, writer_, choice_) {
  context.status.manifest = &context.folder.manifest();
  context.status.first_unpublished = 0;
}

DecodeOptions ExportSink::decode_options() {
  DecodeOptions options = context_.options.decode;
  values_->seal_for(context_.options.mapping.designs);
  options.selection = export_selection(context_.options.filter, context_.folder.manifest());
  options.start_after_gaps = true;
  options.values = {context_.folder.folder().internal(), values_, context_.folder.manifest().position.next};
  for (const auto& [oid, table] : tables_.all()) {
    if (tables_.is_live(oid) && table.loaded_at != Lsn{}) options.loaded_at[oid] = table.loaded_at;
  }
  options.tracks_addresses = [this](const Table& table) {
    return context_.stand_ins.spoil_key(table.root()) || is_keyless(choice_, table.root());
  };
  return options;
}

// The options need not suit a definition that a reload has left behind.
DecodeStart ExportSink::without_reloaded(DecodeStart start) const {
  std::erase_if(start.selected, [&](const auto& table) {
    const Oid root = table->root().oid;
    return tables_.is_loaded_past(root, start.start) || tables_.aside(root) != nullptr;
  });
  return start;
}

void ExportSink::check_source(const DecodeStart& start) {
  const Manifest& manifest = context_.folder.manifest();
  if (context_.folder.is_new()) context_.folder.set_source(start.identity);
  if (start.identity.database != manifest.source.database) {
    throw Error(fmt::format("\"{}\" holds an export of the database \"{}\", not of \"{}\"",
                            context_.folder.folder().path(), manifest.source.database_name,
                            start.identity.database_name),
                worded("Give <out> another folder."));
  }
  choice_.check(without_reloaded(start), context_.folder.is_new());
  choice_.check_designs(without_reloaded(start), manifest.tables);
  if (context_.folder.is_new() && settings_ && choice_.designs() != nullptr)
    settings_->idle_places = idle_places(*choice_.designs(), start.selected);
  for (const auto& table : start.selected) {
    if (choice_.designs() != nullptr && !tables_.is_loaded_past(table->root().oid, start.start))
      values_->spare(table->root(), tables_.tie(table->root()));
  }
  if (!settings_ || manifest.settings.mapping.mark_unknown == settings_->mapping.mark_unknown) return;
  for (const auto& [oid, table] : manifest.tables) {
    if (tables_.is_live(oid)) tables_.add_step(oid, MarkStep{}, manifest.position.next);
  }
}

void ExportSink::begin(const DecodeStart& start) {
  context_.is_past_load = false;
  context_.observer.begin(without_reloaded(start));
  check_source(start);
  if (!context_.folder.is_new()) schema_.require_tables(start);
  schema_.begin(start, context_.folder.is_new() && context_.options.decode.initial_load);
  unpublished_ = true;
}

void ExportSink::consume(std::shared_ptr<const ChangeBatch> batch) {
  if (has_halted()) return;
  writer_.begin_batch(batch);
  ChangeWalker changes(*batch);
  bool follows_row = false;
  for (std::size_t begin = 0, end = 0; begin < batch->size(); begin = end) {
    const Change& change = changes.at(begin);
    end = changes.next_head(begin);
    schema_.reach(change);
    const bool is_row = change.has_after() || change.has_before();
    if (is_row) [[likely]] {
      if (const auto& plan = schema_.plan(*batch, change)) writer_.add_rows(plan, begin, end);
    } else {
      if (follows_row) schema_.note_row(ChangeWalker(*batch).at(begin - 1));
      schema_.take_notice(*batch, change);
    }
    follows_row = is_row;
  }
  if (follows_row) schema_.note_row(changes.at(batch->size() - 1));
  writer_.end_batch();
  if (!batch->changes.empty()) {
    last_commit_ = batch->changes.back().commit.time;
    Timestamp& first = context_.status.first_unpublished;
    if (first == 0) first = batch->changes.front().commit.time;
  }
  unpublished_ = true;
  idle_ = false;
}

// With no rows to publish, a checkpoint only lets old WAL go. With a backlog, larger files are worth a wait.
bool ExportSink::save_due() {
  if (halt_is_due_ && halt_is_due_()) return true;
  std::chrono::duration<double> interval = context_.options.interval;
  if (context_.options.decode.follow && !idle_) interval = std::max<decltype(interval)>(interval, 2s);
  if (!unpublished_) interval = std::max<decltype(interval)>(interval, 5s);
  return has_waited(interval) && !context_.observer.holds_back();
}

ExportSink::Clock::time_point ExportSink::due_after(std::chrono::duration<double> interval) const {
  interval = std::min<decltype(interval)>(interval, std::chrono::years(100));  // or the clock would overflow
  return std::max(last_checkpoint_ + std::chrono::ceil<Clock::duration>(interval), rested_);
}

bool ExportSink::has_waited(std::chrono::duration<double> interval) const {
  return Clock::now() >= due_after(interval);
}

// The longer a checkpoint has been put off, the more seldom it is tried.
std::optional<ExportSink::Clock::time_point> ExportSink::next_deadline() const {
  if (context_.status.first_unpublished == 0) return std::nullopt;
  const Clock::time_point now = Clock::now(), due = due_after(context_.options.interval);
  if (!has_given_notice_) return due - kNoticeOfCheckpoint;
  return now < due ? due : now + std::clamp<Clock::duration>((now - due) / 4, 10ms, 100ms);
}

void ExportSink::prepare_save() {
  failure_.guard([this] { begin_checkpoint(); });
  prepared_for_ = Clock::now() - last_checkpoint_;
}

void ExportSink::save(const ResumePoint& point) {
  publish(&point);
  context_.is_past_load = true;
  has_halted_ = halt_is_due_ && halt_is_due_();
}

std::optional<LoadPoint> ExportSink::saved_load() {
  const Position& position = context_.folder.manifest().position;
  if (!position.loading) return std::nullopt;
  const ResumePoint wal{position.next, position.restart, position.timeline, nullptr, position.witness};
  return LoadPoint{wal, *position.loading, tables_.loading()};
}

void ExportSink::load_progress(std::uint64_t done, std::uint64_t total) {
  context_.status.loaded = done;
  context_.status.to_load = total;
  context_.observer.progress(context_.status);
}

void ExportSink::idle() {
  idle_ = true;
  if (const auto deadline = next_deadline(); deadline && !has_given_notice_ && Clock::now() >= *deadline) {
    has_given_notice_ = true;
    context_.observer.checkpoint_nears();
  }
  progress(context_.status.end, context_.status.end);
}

void ExportSink::progress(Lsn read, Lsn end) {
  ExportStatus& status = context_.status;
  status.read = read;
  status.end = end;
  status.lag = unpublished_ && last_commit_ != 0 ? seconds_since(last_commit_) : 0;
  context_.observer.progress(status);
}

// A checkpoint that failed has taken its rows with it, so no later one may move the position past them.
void ExportSink::publish(const ResumePoint* point, const LoadPoint* load) {
  failure_.guard([&] {
    if (begin_checkpoint()) write_checkpoint(point, load);
  });
}

// A table may turn out to have had its last rows in an earlier checkpoint. A step that changes nothing then
// ends its refill.
void ExportSink::mark_load(BatchWriter::Staged& staged, const LoadPoint& load) {
  const std::set<Oid> begun = tables_.loading();
  std::set<Oid> silent = begun;
  for (const Entry& entry : staged.entries) silent.erase(entry.oid);
  for (const Oid table : silent) {
    const auto destination = tables_.destination(table);
    if (load.unfinished.contains(table) || !destination) continue;
    tables_.add_step(table, AlterStep{destination->layout, destination->layout},
                     Lsn{load.wal.next.value - 1});
  }
  std::ranges::move(writer_.flush().entries, std::back_inserter(staged.entries));
  mark_open_refills(staged.entries, begun, load.unfinished);
  tables_.set_loading(load.unfinished);
}

// Has the last files written. It may be repeated, and returns whether there is to be a checkpoint.
bool ExportSink::begin_checkpoint() {
  last_checkpoint_ = Clock::now();
  // The first checkpoint fixes the options, which a mistyped --table must not do.
  if (context_.folder.is_new() && context_.options.filter.matches_nothing()) return false;
  // A follower takes a promotion after its position in its stride, though a table may be further ahead.
  const Manifest& manifest = context_.folder.manifest();
  if (const Reach reach = manifest.reach(); reach.next > manifest.position.next)
    check_not_abandoned(reach, lineage());
  schema_.end_transaction();
  writer_.end_files();
  return true;
}

void ExportSink::write_checkpoint(const ResumePoint* point, const LoadPoint* load) {
  BatchWriter::Staged staged = writer_.flush();
  tables_.settle_stand_ins(staged.stand_ins);
  tables_.note_rows(staged);
  if (load != nullptr) mark_load(staged, *load);
  context_.folder.commit({.settings = std::exchange(settings_, std::nullopt),
                          .tables = tables_.take_changes(),
                          .bindings = tables_.take_bindings(),
                          .entries = std::move(staged.entries)},
                         point, load != nullptr ? std::optional(load->next) : std::nullopt);
  unpublished_ = has_given_notice_ = false;
  if (const auto& warn = context_.options.decode.warn; warn && !values_->key_failure().empty()) {
    warn(
        "large values of rows that a filter hides are kept only until this run ends, as their key cannot be "
        "saved: " +
        values_->key_failure());
  }
  // However slow the disk and however many the tables, at least half of the time is left for decoding.
  rested_ = Clock::now() + (Clock::now() - last_checkpoint_) + std::exchange(prepared_for_, {});

  ExportStatus& status = context_.status;
  status.counts.add(staged.counts);
  status.position = context_.folder.manifest().position;
  status.last_commit = last_commit_;
  status.first_unpublished = 0;
  status.oldest_segment = context_.archive.segment_name(lineage(), status.position.restart);
  context_.observer.checkpoint(status);
}

}  // namespace walsift
