#include "rows/decode.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/history/catalog_scan.h"
#include "rows/follow.h"
#include "rows/range.h"
#include "rows/resume_state.h"
#include "rows/scan_window.h"
#include "rows/settings_watch.h"
#include "rows/source/sources.h"
#include "rows/table_gaps.h"
#include "rows/transaction_decoder.h"
#include "rows/values/value_supply.h"
#include "rows/witness.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxWarnings = 20;

// One call of decode_changes.
class Run final : ScanHandler, MissingDataHandler {
 public:
  Run(Archive& archive, const DecodeOptions& options, ThreadPool& pool, ChangeSink& sink)
      : archive_(archive),
        options_(options),
        sink_(sink),
        wal_{archive, archive.lineage(options.range.timeline), pool, options.memory / 4 * 3},
        values_(options, wal_.memory / 5, sources_,
                [this] { return ValueSupply::Place{*decoder_, *wal_index_, *window_, next_}; }),
        emitter_(options, values_.rows(), *this, sink, summary_) {}

  DecodeSummary run() {
    const Landmarks landmarks = options_.follow ? Landmarks{} : sources_.landmarks(!options_.resume);
    if (options_.resume) {
      prepare_to_resume(*options_.resume);
    } else {
      prepare();
    }
    announce();
    try {
      scan_until_done();
    } catch (const WaitStopped& stop) {
      decoder_->roll_back();
      if (!emitter_.retract()) throw Error(stop.cause() + ", in the middle of a transaction");
      within_transaction_ = false;
    } catch (const Error&) {
      decoder_->roll_back();
      if (emitter_.retract() && scanner_) save();
      throw;
    }
    save();
    summary_.end = std::max(next_, std::min(end_, scanner_->position()));
    if (!stop_requested()) check_end_reached(scanner_->position(), end_, wal_);
    if (!stop_requested() && end_ == kMaxLsn) check_end_of_wal(landmarks);
    if (!stop_requested()) values_.finish();
    return summary_;
  }

 private:
  void check_end_of_wal(const Landmarks& landmarks) {
    const std::optional<Error> early = find_early_end(landmarks, options_.range.timeline, wal_);
    if (!early) return;
    if (!options_.source.trust_catalog) throw Error(*early);
    summary_.trusted_catalog = true;
    summary_.warn(early->summary());
  }

  // Preparing

  void prepare() {
    await_since(archive_, wal_, options_);
    near_xid_ = sources_.near_xid();
    wal_index_.emplace(wal_, near_xid_);
    load_pending_ = options_.initial_load;
    RangeDefaults defaults{.after_gaps = options_.start_after_gaps || load_pending_};
    if (sources_.has_backup())
      defaults.start = load_pending_ ? sources_.backup().end() : sources_.backup().start();
    set_range(resolve_range(options_.range, defaults, options_, wal_, *wal_index_));
    // An export must see the open transactions now, as it lets the WAL before its restart point go.
    const FullXid oldest = options_.values ? wal_index_->oldest_running(next_) : kMaxFullXid;
    const StartPoint start = wal_index_->before(next_, oldest);
    if (start.horizon != kMaxFullXid) near_xid_ = start.horizon;
    window_.emplace(*wal_index_, start, start.lsn);
    if (load_pending_) {
      summary_.commits_left_out = 0;
      named_at_ = sources_.backup().end();
      decoder_.emplace(sources_.prepare_load(next_), std::set<Oid>{}, options_, emitter_, summary_);
    } else {
      anchor({});
    }
    values_.take_from_backup(load_pending_);
    if (!load_pending_ && !values_.awaits_backup_rows()) sources_.close();
  }

  void prepare_to_resume(const ResumePoint& point) {
    ResumeState state = decode_resume_state(*point.state, options_.loaded_at);
    near_xid_ = state.facts.near_xid;
    witnesses_ = Witnesses(point.witness);
    witnesses_.check(point.next, point.timeline, wal_);
    wal_index_.emplace(wal_, near_xid_);
    CommitRange range = options_.range;
    range.start = named_at_ = point.next;
    range.since.reset();
    set_range(resolve_range(range, {}, options_, wal_, *wal_index_));
    coverage_ = state.facts.coverage;
    window_.emplace(*wal_index_, coverage_.resume(point, *wal_index_), state.facts.toast_since);
    if (!state.catalog) {
      anchor(state.facts.empty_tables);
      sources_.close();
      return;
    }
    check_same_cluster(*state.catalog, "the export's saved state", archive_);
    sources_.settle_saved_money(*state.catalog, summary_);
    decoder_.emplace(RolledCatalog{std::move(*state.catalog)}, state.facts.empty_tables, options_, emitter_,
                     summary_);
  }

  void set_range(const ResolvedRange& range) {
    summary_.start = next_ = range.start;
    summary_.commits_left_out = range.commits_left_out;
    summary_.since = options_.range.since;
    summary_.until = options_.range.until;
    end_ = range.end;
    awaited_until_ = range.awaited_until;
  }

  // While following, the WAL up to the snapshot is on its way, and worth waiting for if it matters.
  void anchor(const std::set<Oid>& empty_tables) {
    for (SnapshotWait wait(archive_, options_);; relisted_ = true) {
      RolledCatalog rolled = sources_.catalog_at(next_);
      named_at_ = std::max(named_at_, rolled.named_at);
      for (const DatabaseWatch::Event& event : rolled.database_events) {
        if (event.is_final()) throw event.error();
        summary_.warn(event.text);
      }
      const bool may_clear =
          options_.follow && rolled.doubt_ends != kMaxLsn && !options_.source.trust_catalog;
      const std::string doubt = rolled.doubt.value_or(Doubt{}).cause;
      decoder_.emplace(std::move(rolled), empty_tables, options_, emitter_, summary_);
      if (!may_clear || !decoder_->doubts_a_wanted_table()) return;
      wait.pause(doubt);
    }
  }

  void announce() {
    const Catalog& catalog = decoder_->catalog();
    DecodeStart start{.identity = {catalog.system_id, catalog.major, catalog.placement.database,
                                   to_utf8(*find_encoding(catalog.database.encoding), catalog.database.name)},
                      .start = next_};
    for (const KnownTable& known : decoder_->schema().all()) {
      start.tables.push_back(known.table);
      if (known.selected && (known.proven || options_.source.trust_catalog))
        start.selected.push_back(known.table);
    }
    start.commits_left_out = summary_.commits_left_out;
    if (!options_.resume) start.range_warning = early_time_warning(options_.range, wal_);
    sink_.begin(start);
  }

  // Scanning

  void scan_until_done() {
    while (true) {
      try {
        scan();
        return;
      } catch (const Rewind&) {
        decoder_->roll_back();
      } catch (const TableWasSkipped&) {
        decoder_->roll_back();
        window_->include_skipped_table();
      } catch (const WalError& error) {
        // Files may have come or gone since they were listed.
        if (options_.follow && std::exchange(failed_at_, error.lsn) != error.lsn && archive_.refresh()) {
          relisted_ = true;
          decoder_->roll_back();
          continue;
        }
        if (!window_->avoid(error.lsn, next_)) throw;
        summary_.warn("earlier WAL could not be used: " + error.summary());
      }
    }
  }

  void scan() {
    scanner_.reset();
    scanner_.emplace(wal_, decoder_->catalog().placement,
                     ScanOptions{.start = {window_->scan_from(), window_->rows_from().horizon},
                                 .near_xid = near_xid_,
                                 .toast = &values_.store(),
                                 .lasting_from = window_->gathers_toast() ? Lsn{} : next_,
                                 .keep_pages_until = window_->keep_pages_until(),
                                 .limits_appends = limits_appends_,
                                 .copied_rows = static_cast<bool>(options_.tracks_addresses),
                                 .polling = options_.follow},
                     static_cast<ScanHandler&>(*this));
    moves_known_ = decoder_->catalog().placement.moves.size();
    settings_.restart();
    database_.emplace(decoder_->catalog(), options_.source.database);
    toast_only_ = true;
    scanner_->run(window_->rows_from().lsn);
    toast_only_ = false;
    scanner_->forget_roles();
    if (load_pending_) load();
    if (values_.awaits_backup_rows()) keep_values();
    if (options_.follow) archive_.awaited().wait_from(next_);
    if (std::exchange(relisted_, false)) follow_promotion();
    scanner_->run(end_so_far());
    while (options_.follow && scanner_->position() < end_ && !stop_requested()) {
      wait_for_wal();
      scanner_->run(end_so_far());
    }
  }

  // An --until that is still to come ends the range once the WAL shows it.
  Lsn end_so_far() {
    if (!awaited_until_) return end_;
    seek_further(*awaited_until_, wal_);
    const Lsn end = std::min(end_, awaited_until_->lsn);
    if (awaited_until_->reached()) {
      end_ = end;
      awaited_until_.reset();
    }
    return end;
  }

  // The scan up to the start brings the TOAST store to the moment of the rows.
  void load() {
    scanner_->run(next_);
    if (stop_requested()) return;
    sources_.load(decoder_->schema(), emitter_);
    for (const KnownTable& known : decoder_->schema().all()) {
      if (known.selected) decoder_->warn_if_opaque(*known.table);
    }
    sources_.close();
    load_pending_ = false;
    save();
  }

  void keep_values() {
    scanner_->run(next_);
    if (stop_requested()) return;
    values_.keep_for_backup_rows();
    sources_.close();
  }

  void wait_for_wal() {
    emitter_.send();
    sink_.idle();
    shorten_window();
    if (emitter_.take_save_request() || sink_.save_due()) save();
    if (const auto succession = archive_.succession()) throw Error(*succession);
    pause_for_wal(archive_);
    if (!archive_.refresh()) return;
    follow_promotion();
    // The new segment may continue other files than those that were read.
    if (const Lsn end = archive_.end(wal_.lineage); std::exchange(witnessed_end_, end) != end)
      witnesses_.check(next_, wal_.lineage.timeline_at(Lsn{next_.value - 1}), wal_);
  }

  // A long run must not rewind to where it began: that WAL may have been pruned.
  void shorten_window() {
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn > window_->rows_from().lsn && restart.lsn <= next_) window_->advance_to(restart);
  }

  void follow_promotion() {
    Lineage latest = await_lineage(archive_, options_, wal_.lineage, next_);
    const Lsn fork = latest.fork_from(wal_.lineage);
    if (fork == kMaxLsn) return;
    if (fork < next_) {
      throw Error(
          fmt::format("timeline {} branches off at {}, which abandons commits that were already given out",
                      latest.tip(), fork.text()),
          fmt::format("Start anew on it, or stay on the old one with --timeline {}.", wal_.lineage.tip()));
    }
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn <= fork) window_->advance_to(restart);
    if (awaited_until_) awaited_until_->lsn = std::min(awaited_until_->lsn, fork);
    witnesses_.cut_off(fork);
    wal_.lineage = std::move(latest);
    wal_index_.emplace(wal_, near_xid_);
    throw Rewind{};
  }

  // A rewind may have left the sink with half a transaction, which must be finished first.
  bool stop_requested() const { return options_.stop != nullptr && *options_.stop && !within_transaction_; }

  FileRole role(LocalFile file) override {
    const FileRole role = decoder_->role(file);
    if (role == FileRole::kToast) return values_.rows().role(decoder_->schema(), file);
    return toast_only_ && role == FileRole::kRows ? FileRole::kSkip : role;
  }

  void commit(CommittedTransaction& transaction) override {
    if (transaction.lsn < next_) return witnesses_.take(transaction.raw);
    next_ = transaction.lsn;
    settings_.check(transaction.lsn);
    if (transaction.partial) take_partial(transaction);
    if (transaction.lacks_catalog_tuple) lacks_tuple();
    decoder_->reached(transaction.lsn);
    within_transaction_ = true;
    if (decoder_->decode(transaction)) scanner_->forget_roles();
    within_transaction_ = false;
    next_ = transaction.lsn + 1;
    witnesses_.take(transaction.raw);
    if (emitter_.take_save_request()) save();
    if (stop_requested()) scanner_->stop();
  }

  void take_partial(CommittedTransaction& transaction) {
    window_->for_transaction(transaction.xid);
    if (transaction.xid < coverage_.horizon) return;
    transaction.partial = false;
    report_unseen_start(transaction, coverage_, decoder_->schema(), emitter_);
  }

  void overwrite(const Record& record, LocalFile file) override {
    if (record.lsn() < next_) return;
    next_ = record.lsn();
    report_replaced_page(record.lsn(), file, decoder_->schema(), emitter_);
    next_ = record.lsn() + 1;
  }

  void observe(const Record& record) override {
    if (record.lsn() < std::max(next_, emitter_.latest_load())) witnesses_.take(record.raw());
    if (options_.values) witnesses_.take_checkpoint(record);
    if (note_relation_map(decoder_->catalog(), record)) scanner_->forget_roles();
    // Until this move of the database was known, its earlier files went by the wrong names.
    if (record.lsn() < next_ && decoder_->catalog().placement.moves.size() != moves_known_) throw Rewind{};
    settings_.observe(record, record.lsn() >= next_);
    if (const auto drop = database_->observe(record)) throw drop->error();
  }

  void observe_shared(const Record& record) override { database_->observe_shared(record); }

  // Until the moment of its source, the database may not have had its name.
  void ended(const XactEnd& end, Lsn lsn, bool committed) override {
    for (const DatabaseWatch::Event& event : database_->ended(end, lsn, committed)) {
      if (!event.is_final() && lsn >= next_) summary_.warn(event.text);
      if (event.is_final() && lsn >= named_at_) throw event.error();
    }
  }

  void pause() override {
    sink_.progress(scanner_->position(), std::min(end_, archive_.end(wal_.lineage)));
    if (stop_requested()) scanner_->stop();
  }

  void lacks_tuple() override {
    if (scanner_->has_left_out_pages()) {
      limits_appends_ = false;
      shorten_window();
      throw Rewind{};
    }
    window_->for_page(next_, scanner_->has_forgotten_pages());
  }

  void swapped_toast_file() override { window_->forget_toast_before(next_); }

  // Resuming

  void save() {
    if (load_pending_ || values_.awaits_backup_rows()) return;
    emitter_.send();
    emitter_.take_save_request();
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn < end_) next_ = std::max(next_, restart.lsn);
    // A table that was loaded from a later backup depends on the WAL up to there.
    next_ = std::max(next_, std::min({emitter_.latest_load(), scanner_->position(), end_}));
    shorten_window();
    decoder_->reached(scanner_->position());
    coverage_.lower_to(restart.horizon);
    values_.sync(restart.lsn, scanner_->position(), emitter_.latest_load());
    sink_.save({.next = next_,
                .restart = restart.lsn,
                .timeline = wal_.lineage.timeline_at(Lsn{next_.value - 1}),
                .state = resume_state(),
                .witness = witnesses_.at(restart.lsn)});
    values_.release();
  }

  std::shared_ptr<const std::string> resume_state() {
    const Catalog& catalog = decoder_->catalog();
    // The epoch needs no more than a rough xid, and the state should seldom change.
    ResumeFacts facts{coverage_, FullXid{raw(scanner_->near_xid()) >> 28 << 28}, window_->toast_since(),
                      decoder_->empty_tables()};
    const std::uint64_t version =
        decoder_->version() + catalog.placement.moves.size() + catalog.system_files.size();
    if (!state_ || version != state_version_ || facts != state_facts_) {
      state_ = std::make_shared<const std::string>(
          encode_resume_state(facts, decoder_->exact() ? &catalog : nullptr));
      state_version_ = version;
      state_facts_ = std::move(facts);
    }
    return state_;
  }

  Archive& archive_;
  const DecodeOptions& options_;
  ChangeSink& sink_;
  WalSource wal_;
  Sources sources_{options_.source, wal_};
  DecodeSummary summary_{.listener = options_.warn, .limits_warnings = !options_.follow};
  ValueSupply values_;
  Emitter emitter_;
  SettingsWatch settings_{emitter_, summary_};
  std::optional<WalIndex> wal_index_;
  std::optional<ScanWindow> window_;
  std::optional<TransactionDecoder> decoder_;
  std::optional<Scanner> scanner_;
  std::optional<DatabaseWatch> database_;

  Coverage coverage_;
  Witnesses witnesses_;
  Lsn witnessed_end_;  // of the archive, when the witness was last checked

  Lsn next_;  // every commit before this is done
  Lsn end_;
  std::optional<MomentSearch> awaited_until_;
  Lsn failed_at_;
  Lsn named_at_;  // as in RolledCatalog
  FullXid near_xid_{};
  std::size_t moves_known_ = 0;  // when the scan began
  bool toast_only_ = false;
  bool limits_appends_ = !options_.follow;  // a follower's WAL may be gone by the time it would rewind
  bool within_transaction_ = false;
  bool load_pending_ = false;
  bool relisted_ = false;  // with no look at the timelines

  std::shared_ptr<const std::string> state_;
  std::uint64_t state_version_ = 0;
  ResumeFacts state_facts_;
};

void add_warning(DecodeSummary& summary, std::string warning) {
  if (std::ranges::find(summary.warnings, warning) != summary.warnings.end()) return;
  if (summary.listener) summary.listener(warning);
  summary.warnings.push_back(std::move(warning));
}

}  // namespace

void DecodeSummary::warn(std::string warning) {
  if (limits_warnings && warnings.size() >= kMaxWarnings) warning = "further warnings are left out";
  add_warning(*this, std::move(warning));
}

// The reason for an exit status is never left out.
void DecodeSummary::declare_unshown(Oid table, std::string warning) {
  unshown[table] = true;
  add_warning(*this, std::move(warning));
}

DecodeSummary decode_changes(Archive& archive, const DecodeOptions& options, ThreadPool& pool,
                             ChangeSink& sink) {
  return Run(archive, options, pool, sink).run();
}

}  // namespace walsift
