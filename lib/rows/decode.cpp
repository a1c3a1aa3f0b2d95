#include "rows/decode.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "catalog/catalog_scan.h"
#include "rows/range.h"
#include "rows/reach.h"
#include "rows/resume_state.h"
#include "rows/settings_watch.h"
#include "rows/sources.h"
#include "rows/transaction_decoder.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxWarnings = 20;
constexpr auto kPollInterval = std::chrono::milliseconds(20);
constexpr auto kHistoryInterval = std::chrono::milliseconds(50);
constexpr int kHistoryAttempts = 40;
constexpr auto kSnapshotWaitInterval = std::chrono::milliseconds(500);

// One call of decode_changes.
class Run final : ScanHandler, Recovery {
 public:
  Run(Archive& archive, const DecodeOptions& options, ThreadPool& pool, ChangeSink& sink)
      : archive_(archive),
        options_(options),
        sink_(sink),
        wal_{archive, archive.lineage(options.range.timeline), pool, options.memory / 4 * 3},
        toast_(options.toast_store_path, wal_.memory / 5),
        emitter_(options, toast_, *this, sink, summary_) {}

  DecodeSummary run() {
    if (options_.resume) {
      prepare_to_resume(*options_.resume);
    } else {
      prepare();
    }
    announce();
    try {
      scan_until_done();
    } catch (const Error&) {
      decoder_->roll_back();
      if (emitter_.retract() && scanner_) checkpoint();
      throw;
    }
    checkpoint();
    summary_.end = std::max(next_, std::min(end_, scanner_->position()));
    if (!stop_requested()) check_end_reached(scanner_->position(), end_, wal_);
    return summary_;
  }

 private:
  // Preparing

  void prepare() {
    await_since(archive_, wal_, options_);
    near_xid_ = sources_.near_xid();
    survey_.emplace(wal_, near_xid_);
    load_pending_ = options_.initial_load;
    RangeDefaults defaults{.after_gaps = options_.start_after_gaps || load_pending_};
    if (sources_.has_backup())
      defaults.start = load_pending_ ? sources_.backup().end() : sources_.backup().start();
    set_range(resolve_range(options_.range, defaults, options_, wal_, *survey_));
    const StartPoint start = survey_->before(next_);
    if (start.horizon != kMaxFullXid) near_xid_ = start.horizon;
    reach_.emplace(*survey_, start, start.lsn);
    if (load_pending_) {
      summary_.commits_left_out = 0;
      decoder_.emplace(sources_.prepare_load(next_), std::set<Oid>{}, options_, emitter_, summary_);
    } else {
      anchor({});
    }
    // A later run must do without the backup, and without the WAL since.
    if ((load_pending_ || !options_.toast_store_path.empty()) && wal_reaches_back_to_backup()) {
      reach_->include_toast_since(sources_.backup().start());
      sources_.import_selected_toast(decoder_->schema(), toast_);
    }
    if (!load_pending_) sources_.close();
  }

  bool wal_reaches_back_to_backup() {
    return sources_.has_backup() && survey_->floor(next_) <= sources_.backup().start() &&
           sources_.backup().start() <= next_;
  }

  void prepare_to_resume(const ResumePoint& point) {
    ResumeState state = decode_resume_state(*point.state);
    near_xid_ = state.facts.near_xid;
    survey_.emplace(wal_, near_xid_);
    CommitRange range = options_.range;
    range.start = point.next;
    range.since.reset();
    set_range(resolve_range(range, {}, options_, wal_, *survey_));
    // The restart point has room to spare, so the run may do without the oldest of its segments.
    const bool has_restart = survey_->floor(next_) <= point.restart;
    reach_.emplace(*survey_,
                   has_restart ? StartPoint{point.restart, state.facts.horizon} : survey_->origin(next_),
                   state.facts.toast_since);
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
    while (true) {
      RolledCatalog rolled = sources_.catalog_at(next_);
      const bool may_clear =
          options_.follow && rolled.doubt_ends != kMaxLsn && !options_.source.trust_catalog;
      decoder_.emplace(std::move(rolled), empty_tables, options_, emitter_, summary_);
      if (!may_clear || !decoder_->doubts_a_wanted_table() || stop_requested()) return;
      std::this_thread::sleep_for(kSnapshotWaitInterval);
      archive_.refresh();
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
        reach_->include_skipped_table();
      } catch (const WalError& error) {
        // Files may have come or gone since they were listed.
        if (options_.follow && std::exchange(failed_at_, error.lsn) != error.lsn && archive_.refresh()) {
          relisted_ = true;
          decoder_->roll_back();
          continue;
        }
        if (!reach_->avoid(error.lsn, next_)) throw;
        summary_.warn("earlier WAL could not be used: " + error.summary());
      }
    }
  }

  void scan() {
    scanner_.reset();
    scanner_.emplace(wal_, decoder_->catalog().placement,
                     ScanOptions{.start = {reach_->scan_from(), reach_->rows_from().horizon},
                                 .near_xid = near_xid_,
                                 .toast = &toast_,
                                 .keep_pages_until = reach_->keep_pages_until(),
                                 .limits_appends = limits_appends_,
                                 .copied_rows = static_cast<bool>(options_.tracks_addresses),
                                 .polling = options_.follow},
                     static_cast<ScanHandler&>(*this));
    moves_known_ = decoder_->catalog().placement.moves.size();
    settings_.restart();
    toast_only_ = true;
    scanner_->run(reach_->rows_from().lsn);
    toast_only_ = false;
    scanner_->forget_roles();
    if (load_pending_) load();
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
    checkpoint();
  }

  void wait_for_wal() {
    emitter_.send();
    sink_.idle();
    shorten_reach();
    if (emitter_.take_checkpoint_request() || sink_.checkpoint_due()) checkpoint();
    std::this_thread::sleep_for(kPollInterval);
    if (archive_.refresh() || std::exchange(relisted_, false)) follow_promotion();
  }

  // A server makes a timeline's first segment a moment before its history, and a copy takes a moment too.
  Lineage latest_lineage() {
    for (int attempts = kHistoryAttempts;; archive_.refresh()) {
      try {
        Lineage latest = archive_.lineage(options_.range.timeline);
        if (latest.fork_from(wal_.lineage) >= next_ || --attempts == 0) return latest;
      } catch (const Error&) {
        if (--attempts == 0) throw;
      }
      std::this_thread::sleep_for(kHistoryInterval);
    }
  }

  // A long run must not rewind to where it began: that WAL may have been pruned.
  void shorten_reach() {
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn > reach_->rows_from().lsn && restart.lsn <= next_) reach_->advance_to(restart);
  }

  void follow_promotion() {
    Lineage latest = latest_lineage();
    const Lsn fork = latest.fork_from(wal_.lineage);
    if (fork == kMaxLsn) return;
    if (fork < next_) {
      throw Error(
          fmt::format("timeline {} branches off at {}, which abandons commits that were already given out",
                      latest.tip(), fork.text()),
          fmt::format("Start anew on it, or stay on the old one with --timeline {}.", wal_.lineage.tip()));
    }
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn <= fork) reach_->advance_to(restart);
    if (awaited_until_) awaited_until_->lsn = std::min(awaited_until_->lsn, fork);
    wal_.lineage = std::move(latest);
    survey_.emplace(wal_, near_xid_);
    throw Rewind{};
  }

  // A rewind may have left the sink with half a transaction, which must be finished first.
  bool stop_requested() const { return options_.stop != nullptr && *options_.stop && !within_transaction_; }

  FileRole role(LocalFile file) override {
    const FileRole role = decoder_->role(file);
    return toast_only_ && role == FileRole::kRows ? FileRole::kSkip : role;
  }

  void commit(CommittedTransaction& transaction) override {
    if (transaction.lsn < next_) return;
    next_ = transaction.lsn;
    settings_.check(transaction.lsn);
    if (transaction.partial) reach_->for_transaction(transaction.xid);
    if (transaction.lacks_catalog_tuple) lacks_tuple();
    decoder_->reached(transaction.lsn);
    within_transaction_ = true;
    if (decoder_->decode(transaction)) scanner_->forget_roles();
    within_transaction_ = false;
    next_ = transaction.lsn + 1;
    if (emitter_.take_checkpoint_request()) checkpoint();
    if (stop_requested()) scanner_->stop();
  }

  void observe(const Record& record) override {
    if (note_relation_map(decoder_->catalog(), record)) scanner_->forget_roles();
    // Until this move of the database was known, its earlier files went by the wrong names.
    if (record.lsn() < next_ && decoder_->catalog().placement.moves.size() != moves_known_) throw Rewind{};
    settings_.observe(record, record.lsn() >= next_);
  }

  void pause() override {
    sink_.progress(scanner_->position(), std::min(end_, archive_.end(wal_.lineage)));
    if (stop_requested()) scanner_->stop();
  }

  void lacks_tuple() override {
    if (scanner_->has_left_out_pages()) {
      limits_appends_ = false;
      shorten_reach();
      throw Rewind{};
    }
    reach_->for_page(next_, scanner_->has_forgotten_pages());
  }

  // A value's id can be used again, so only the WAL since a backup shows that its copy is still the right
  // one. In a later backup, the value's age does.
  bool lacks_toast_value(LocalFile file) override {
    if (wal_reaches_back_to_backup()) {
      reach_->for_toast_since(sources_.backup().start());
      if (sources_.import_toast(decoder_->catalog(), file, toast_)) return true;
    }
    reach_->for_toast_since(survey_->floor(next_));
    if (!sources_.has_backup() || sources_.backup().start() <= next_) return false;
    const FullXid horizon = survey_->origin(next_).horizon;
    return horizon != kMaxFullXid && sources_.import_toast(decoder_->catalog(), file, toast_, horizon);
  }

  // Resuming

  void checkpoint() {
    if (load_pending_) return;
    emitter_.send();
    emitter_.take_checkpoint_request();
    const StartPoint restart = scanner_->restart_point();
    if (restart.lsn < end_) next_ = std::max(next_, restart.lsn);
    shorten_reach();
    decoder_->reached(scanner_->position());
    toast_.sync();
    sink_.checkpoint({.next = next_,
                      .restart = restart.lsn,
                      .timeline = wal_.lineage.timeline_at(Lsn{next_.value - 1}),
                      .state = resume_state(restart.horizon)});
    toast_.release();
  }

  std::shared_ptr<const std::string> resume_state(FullXid horizon) {
    const Catalog& catalog = decoder_->catalog();
    // The epoch needs no more than a rough xid, and the state should seldom change.
    ResumeFacts facts{horizon, FullXid{raw(scanner_->near_xid()) >> 28 << 28}, reach_->toast_since(),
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
  DecodeSummary summary_;
  ToastStore toast_;
  Emitter emitter_;
  SettingsWatch settings_{emitter_, summary_};
  std::optional<Survey> survey_;
  std::optional<Reach> reach_;
  std::optional<TransactionDecoder> decoder_;
  std::optional<Scanner> scanner_;

  Lsn next_;  // every commit before this is done
  Lsn end_;
  std::optional<MomentSearch> awaited_until_;
  Lsn failed_at_;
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

}  // namespace

void DecodeSummary::warn(std::string warning) {
  if (warnings.size() >= kMaxWarnings) warning = "further warnings are left out";
  if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(std::move(warning));
}

DecodeSummary decode_changes(Archive& archive, const DecodeOptions& options, ThreadPool& pool,
                             ChangeSink& sink) {
  return Run(archive, options, pool, sink).run();
}

}  // namespace walsift
