#include "rows/pipeline.h"

#include <algorithm>

#include "base/memory_shares.h"
#include "catalog/history/catalog_scan.h"
#include "pg/record/xlog.h"
#include "redo/database_router.h"
#include "rows/source/initial_load.h"
#include "rows/table_gaps.h"

namespace walsift {

Pipeline::Pipeline(const PipelineContext& context, PipelineStart start)
    : context_(context),
      options_(context.options),
      planner_(std::move(start.planner)),
      progress_(std::move(start.progress)),
      end_(start.end),
      near_xid_(start.near_xid),
      watches_database_(start.watches_database && options_.source.database_oid == Oid{}),
      load_pending_(start.loads_rows),
      needs_([this](const Need& need) { return planner_.can_meet(need, scan_state()); }),
      values_(options_, kValueShare.of(context.wal.memory), context.sources,
              [this] { return ValueSupply::Place{decoder(), context_.map, planner_, needs_, next()}; }),
      emitter_(options_, values_.rows(), needs_, planner_.coverage(), context.sink, context.summary),
      settings_(emitter_, context.summary) {}

void Pipeline::set_catalog(RolledCatalog rolled, std::set<Oid> empty_tables) {
  named_at_ = std::max(named_at_, rolled.named_at);
  decoder_.emplace(std::move(rolled), std::move(empty_tables), options_, emitter_, needs_, context_.summary);
  // What commits in a template's files before they are copied is the template's.
  progress_.advance_to(std::min(copied_at(), end_));
  if (planner_.plan().values_from < copied_at()) planner_.gather_values();
}

void Pipeline::take_from_backup() {
  if (load_pending_) return;  // the rows bring their values along
  values_.take_from_backup();
  if (!values_.awaits_backup_rows()) context_.sources.close();
}

DecodeStart Pipeline::describe_start() {
  const Catalog& catalog = decoder().catalog();
  DecodeStart start{.identity = {catalog.system_id, catalog.major, catalog.placement.database,
                                 to_utf8(*find_encoding(catalog.database.encoding), catalog.database.name)},
                    .start = next(),
                    .commits_left_out = context_.summary.commits_left_out};
  for (const KnownTable& known : decoder().schema().all()) {
    start.tables.push_back(known.table);
    if (known.selected && (known.proven || options_.source.trust_catalog))
      start.selected.push_back(known.table);
  }
  return start;
}

// Steps

std::optional<Need> Pipeline::start_scan() {
  if (phase_ == Phase::kRows) return std::nullopt;
  if (phase_ == Phase::kAbandoned) await_records();
  scanner().run(planner_.plan().rows_from.lsn);
  begin_rows();
  if (load_pending_ || values_.awaits_backup_rows()) load();
  return needs_.take();
}

void Pipeline::await_records() {
  open_scanner();
  phase_ = Phase::kValues;
}

void Pipeline::begin_rows() {
  phase_ = Phase::kRows;
  scanner().forget_roles();
}

std::optional<Need> Pipeline::feed(const std::shared_ptr<const RecordChunk>& records) {
  if (phase_ == Phase::kValues) {
    const Lsn rows_from = planner_.plan().rows_from.lsn;
    feed_up_to(records, rows_from);
    if (needs_.is_raised() || records->records.back().lsn < rows_from) return needs_.take();
    begin_rows();
  }
  feed_up_to(records, kMaxLsn);
  return needs_.take();
}

void Pipeline::feed_up_to(const std::shared_ptr<const RecordChunk>& records, Lsn end) {
  if (const auto part = records_between(records, position(), end)) {
    scanner().feed(part);
    scanner().drain();
  }
}

std::optional<Need> Pipeline::load_rows() {
  if (std::optional<Need> need = start_scan()) return need;
  if (load_pending_) load();
  return needs_.take();
}

void Pipeline::open_scanner() {
  const ScanPlan& plan = planner_.plan();
  // The restart point has room to spare, which may have expired under a follower.
  const WalSource& wal = context_.wal;
  const auto is_gone = [&](Lsn lsn) { return wal.archive.find_segment(wal.lineage, lsn).copies.empty(); };
  if (options_.follow && scanner_ && is_gone(plan.rows_from.lsn) && !is_gone(next()))
    planner_.advance_to(context_.map.origin(next()), next());
  Catalog& catalog = decoder().catalog();
  scanner_.reset();
  scanner_.emplace(context_.wal, catalog.placement,
                   ScanOptions{.start = {plan.values_from, plan.rows_from.horizon},
                               .near_xid = near_xid_,
                               .toast = &values_.store(),
                               .lasting_from = plan.gathers_values ? Lsn{} : next(),
                               .keep_pages_until = plan.keep_pages_until,
                               .end = end_,
                               .spares_memory = plan.spares_memory,
                               .copied_rows = static_cast<bool>(options_.tracks_addresses),
                               .messages = options_.tells_messages,
                               .polling = options_.follow,
                               .feed = options_.feed,
                               .wal_reaches = std::max(next(), interrupted_ + 1)},
                   static_cast<ScanHandler&>(*this));
  moves_known_ = catalog.placement.moves.size();
  settings_.restart();
  if (watches_database_) database_.emplace(catalog, options_.source.database);
}

// The scan up to the start brings the TOAST store to the moment of the backup's rows.
void Pipeline::load() {
  scanner().run(next());
  if (needs_.is_raised()) return;
  if (stop_requested()) return scanner().stop();
  if (!load_pending_) {
    values_.keep_for_backup_rows();
    return context_.sources.close();
  }
  const bool is_whole = run_initial_load({.pages = *context_.sources.pages(),
                                          .wal = context_.wal,
                                          .schema = decoder().schema(),
                                          .values = values_.rows(),
                                          .options = options_,
                                          .sink = context_.sink,
                                          .summary = context_.summary,
                                          .restart = planner_.plan().values_from});
  if (!is_whole) return scanner().stop();
  for (const KnownTable& known : decoder().schema().all()) {
    if (known.selected) decoder().warn_if_opaque(*known.table);
  }
  context_.sources.close();
  load_pending_ = false;
  save();
}

// An export keeps a part of its load, or takes it back. Any other sink has given that part out.
void Pipeline::check_load() const {
  if (!load_pending_ || options_.values) return;
  throw Error("stopped within the initial load, so the output has only a part of the tables' rows",
              "Discard it, and run the same command again.");
}

std::optional<Need> Pipeline::advance(Lsn end) {
  if (std::optional<Need> need = start_scan()) return need;
  scanner().run(end);
  return needs_.take();
}

bool Pipeline::abandon_scan() {
  phase_ = Phase::kAbandoned;
  needs_.take();
  decoder().roll_back();
  return emitter_.retract();
}

bool Pipeline::meet(const Need& need) {
  abandon_scan();
  if (!planner_.can_meet(need, scan_state())) {
    // The search for an earlier start may have met damage since, and then the next scan does without.
    return !std::holds_alternative<need::SoundWal>(need);
  }
  planner_.meet(need, scan_state(), scanner().restart_point());
  if (std::holds_alternative<need::SkippedTables>(need)) decoder().follow_all(true);
  if (const auto* const timeline = std::get_if<need::NewTimeline>(&need)) {
    witnesses().cut_off(timeline->fork);
    values_.store().forget_logged_since(timeline->fork);
  }
  return true;
}

ScanState Pipeline::scan_state() const {
  return {next(), scanner_.value().has_left_out_pages(), scanner_.value().has_forgotten_pages()};
}

bool Pipeline::is_ending() const {
  return (options_.stop != nullptr && *options_.stop) || context_.sink.has_halted();
}

// What the scanner reports

FileRole Pipeline::role(LocalFile file) {
  const FileRole role = decoder().role(file);
  if (role == FileRole::kToast) return values_.rows().role(decoder().schema(), file);
  return phase_ == Phase::kValues && role == FileRole::kRows ? FileRole::kSkip : role;
}

void Pipeline::commit(CommittedTransaction& transaction) {
  if (transaction.lsn < next()) return witnesses().take(transaction.raw);
  progress_.advance_to(transaction.lsn);
  planner_.caught_up();
  if (!decode(transaction)) return scanner().halt();
  progress_.advance_to(transaction.lsn + 1);
  witnesses().take(transaction.raw);
  if (decoder().follows_all() && transaction.lsn >= planner_.plan().follows_all_until) {
    decoder().follow_all(false);
    scanner().forget_roles();
  }
  if (emitter_.take_save_request()) save();
  if (stop_requested()) scanner().stop();
}

// Returns false for a need. Those that show beforehand are raised before any change is made.
bool Pipeline::decode(CommittedTransaction& transaction) {
  settings_.check(transaction.lsn);
  if (transaction.partial && needs_.raise(need::TransactionStart{transaction.xid})) return false;
  if (transaction.lacks_catalog_tuple && needs_.raise(need::RowPage{})) return false;
  if (transaction.partial && transaction.xid >= planner_.coverage().horizon) {
    transaction.partial = false;
    if (interrupted_ != transaction.lsn)
      report_unseen_start(transaction, planner_.coverage(), decoder().schema(), emitter_);
  }
  decoder().reached(transaction.lsn);
  interrupted_ = transaction.lsn;
  const bool changes_roles = decoder().decode(transaction);
  if (needs_.is_raised()) return false;
  interrupted_ = {};
  if (options_.tells_empty_commits &&
      (transaction.changes_catalog || transaction.record.invalidations.size() > 0))
    emitter_.tell_if_empty();
  if (changes_roles) scanner().forget_roles();
  return true;
}

void Pipeline::overwrite(const Record& record, LocalFile file) {
  if (record.lsn() < next()) return;
  progress_.advance_to(record.lsn());
  report_replaced_page(record.lsn(), file, decoder().schema(), emitter_);
  progress_.advance_to(record.lsn() + 1);
}

void Pipeline::lone_message(const Record& record) {
  if (record.lsn() < next()) return;
  progress_.advance_to(record.lsn());
  decoder().take_lone_message(record);
  progress_.advance_to(record.lsn() + 1);
}

void Pipeline::observe(const Record& record) {
  if (record.lsn() < std::max(next(), emitter_.latest_load())) witnesses().take(record.raw());
  if (record.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(record.info()))) {
    const Checkpoint checkpoint = parse_checkpoint(record);
    planner_.saw_checkpoint(checkpoint.redo, checkpoint.next_xid);
    if (options_.values || options_.saves_position) witnesses().take_checkpoint(record.raw());
  }
  // A backup tool expires the WAL up to a backup's start, and no commit may have come since.
  if (record.rmgr() == Rmgr::kXlog && xlog_op(record.info()) == XlogOp::kBackupEnd)
    progress_.advance_to(std::min(parse_backup_end(record), end_));
  if (note_relation_map(decoder().catalog(), record)) scanner().forget_roles();
  if (note_template(decoder().catalog().placement, record)) take_template(record.lsn());
  const bool has_moved = decoder().catalog().placement.moves.size() != moves_known_;
  if (has_moved && record.lsn() < next() && needs_.raise(need::MovedFiles{})) return scanner().halt();
  settings_.observe(record, record.lsn() >= next());
  if (!database_) return;
  if (const auto drop = database_->observe(record)) throw drop->error();
}

// The WAL before the copy was read for the wrong files, which matters only once a large value is lacking.
void Pipeline::take_template(Lsn copied) {
  progress_.advance_to(copied);
  Lsn& values_since = planner_.coverage().values_since;
  values_since = std::max(values_since, copied);
  moves_known_ = decoder().catalog().placement.moves.size();
}

Lsn Pipeline::copied_at() {
  const std::map<Lsn, Oid>& templates = decoder().catalog().placement.templates;
  return templates.empty() ? Lsn{} : templates.rbegin()->first;
}

void Pipeline::observe_shared(const Record& record) {
  if (database_) database_->observe_shared(record);
}

// Until the moment of its source, the database may not have had its name.
void Pipeline::ended(const XactEnd& end, Lsn lsn, bool committed) {
  if (!database_) return;
  for (const DatabaseWatch::Event& event : database_->ended(end, lsn, committed)) {
    if (!event.is_final() && lsn >= next()) context_.summary.warn(event.text);
    if (event.is_final() && lsn >= named_at_) throw event.error();
  }
}

void Pipeline::pause() {
  context_.sink.progress(position(), std::min(end_, archive_end()));
  if (stop_requested()) scanner().stop();
}

// To find it opens the newest file, which is too dear for every pause.
Lsn Pipeline::archive_end() {
  const WalSource& wal = context_.wal;
  const std::pair view(wal.archive.listing(), wal.lineage.tip());
  if (std::exchange(viewed_, view) != view || position() >= archive_end_)
    archive_end_ = wal.archive.end(wal.lineage);
  return archive_end_;
}

// Saving

void Pipeline::flush() { emitter_.send(); }

void Pipeline::rest() {
  planner_.advance_to(scanner().restart_point(), next());
  if (emitter_.take_save_request() || context_.sink.save_due()) save();
}

void Pipeline::save() {
  if (!scanner_ || load_pending_ || values_.awaits_backup_rows()) return;
  emitter_.send();
  if (context_.sink.has_halted()) return;
  emitter_.take_save_request();
  const StartPoint restart = scanner().restart_point();
  if (restart.lsn < end_) progress_.advance_to(restart.lsn);
  // A table that was loaded from a later backup depends on the WAL up to there.
  progress_.advance_to(std::min({emitter_.latest_load(), position(), end_}));
  planner_.advance_to(restart, next());
  planner_.coverage().lower_to(restart.horizon);
  if (position() >= next()) {
    planner_.caught_up();
    planner_.saved_values();
  }
  decoder().reached(position());
  const Catalog& catalog = decoder().catalog();
  const auto is_selected = [this](Oid table) {
    const KnownTable* const known = decoder().schema().find(table);
    return known != nullptr && known->selected;
  };
  context_.sink.prepare_save();
  const bool is_resumable = options_.values || options_.saves_position;
  ResumePoint point = progress_.point(restart.lsn, context_.wal.lineage,
                                      {planner_.coverage_to_save(is_selected), scanner().near_xid(),
                                       decoder().empty_tables(), decoder().schema().exclusions()},
                                      is_resumable && decoder().exact() ? &catalog : nullptr,
                                      decoder().lasting_version() + catalog.placement.moves.size() +
                                          catalog.placement.templates.size() + catalog.system_files.size());
  point.bindings = &decoder().schema().bindings();
  values_.sync(restart.lsn, position(), emitter_.latest_load());
  context_.sink.save(point);
  values_.release();
}

}  // namespace walsift
