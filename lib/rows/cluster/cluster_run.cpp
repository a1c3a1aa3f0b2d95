// How a run over several databases scans, and meets their needs.

#include "rows/cluster/cluster_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "rows/cluster/decode_databases.h"
#include "rows/end_of_range.h"

namespace walsift {

DecodeSummary ClusterRun::run() {
  prepare();
  try {
    while (scan() && meet_need()) need_.reset();
  } catch (const Error&) {
    if (speaker_ != nullptr) next_ = std::min(next_, speaker_->next());
    if (!merger_.sink_has_failed() && (speaker_ == nullptr || speaker_->abandon())) save(next_);
    throw;
  }
  summary_.end = std::max(next_, std::min(end_, position_));
  save(summary_.end);
  for (auto& [oid, decoder] : decoders_) decoder.report();
  if (!stop_requested()) finish();
  return summary_;
}

bool ClusterRun::scan() {
  try {
    start_scan();
    if (!unloaded_.empty() && !load()) return is_halted();
    if (follower_) need_ = follower_->start_reading(next_);
    while (!is_halted() && read(follower_ ? follower_->readable_end(end_) : end_) && follower_ &&
           position_ < end_ && !stop_requested()) {
      merger_.flush();
      sink_.idle();
      for (auto& [oid, decoder] : decoders_) decoder.rest();
      need_ = follower_->await_wal(next_, witnesses_);
    }
  } catch (const WalError& error) {
    need_ = need::SoundWal{error};
  } catch (const WaitStopped& stop) {
    need_ = need::EndOfWaiting{stop.cause()};
  }
  return is_halted();
}

// The router must start at a redo point, whose horizon tells which xids may have written before it.
void ClusterRun::start_scan() {
  Lsn from = position_;
  for (const Oid database : std::exchange(behind_, {}))
    from = std::min(from, decoders_.at(database).position());
  const StartPoint start = source_->redo_before(from, map_.value().index());
  position_ = std::min(from, start.lsn);
  reader_.reset();
  router_.emplace(wal_,
                  DatabaseRouter::Options{.start = {position_, start.horizon},
                                          .near_xid = near_xid_,
                                          .index = &map_.value().index(),
                                          .observe = [this](const Record& record) { observe(record); }});
  for (auto& [oid, decoder] : decoders_) connect(decoder);
}

void ClusterRun::connect(DatabaseDecoder& decoder) {
  router_.value().add(
      decoder.life().row.oid,
      [this, &decoder](const std::shared_ptr<const RecordChunk>& part) { feed(decoder, part); });
}

void ClusterRun::feed(DatabaseDecoder& decoder, const std::shared_ptr<const RecordChunk>& part) {
  if (is_halted()) return;
  DatabaseDecoder* const interrupted = std::exchange(speaker_, &decoder);
  need_ = decoder.feed(part);
  if (!need_) speaker_ = interrupted;
}

bool ClusterRun::load() {
  if (!read(summary_.start)) return false;
  while (!unloaded_.empty() && !stop_requested()) {
    const Oid database = *unloaded_.begin();
    speaker_ = &decoders_.at(database);
    need_ = speaker_->load();
    if (need_) return false;
    speaker_ = nullptr;
    unloaded_.erase(database);
  }
  return !stop_requested();
}

bool ClusterRun::read(Lsn end) {
  if (end <= position_) return true;
  if (!reader_ || reader_end_ != end) open_reader(end);
  while (const auto chunk = reader_.value().next()) {
    router_.value().take(chunk);
    if (is_halted()) return false;
    position_ = chunk->records.back().lsn + 1;
    if (position_ >= next_) speaker_ = nullptr;
    sink_.progress(position_, std::min(end_, archive_.end(wal_.lineage)));
    if (stop_requested() && speaker_ == nullptr) return true;
  }
  position_ = std::max(position_, reader_.value().position());
  return true;
}

void ClusterRun::open_reader(Lsn end) {
  reader_end_ = end;
  ReadOptions read = router_.value().read_options(position_, end);
  read.polling = options_.follow;
  read.follows = [this](const TouchedFile& touched, Lsn) {
    return decoders_.contains(touched.file.database) || cluster().follows(touched.file) ||
           router_.value().is_older_than_start(touched.oldest_writer);
  };
  reader_.emplace(archive_, std::move(read), wal_.pool);
}

void ClusterRun::observe(const Record& record) {
  if (is_halted()) return;
  cluster().take(record);
  for (; events_done_ < cluster().events().size(); ++events_done_) {
    const ClusterHistory::Event event = cluster().events()[events_done_];
    if (event.lsn > record.lsn()) break;
    if (event.lsn < summary_.start) continue;
    router_.value().flush();
    if (is_halted()) return;
    take_event(event);
  }
  if (record.lsn() >= next_ && record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()))) {
    next_ = record.lsn() + 1;
    witnesses_.take(record.raw());
  }
}

bool ClusterRun::meet_need() {
  if (!need_) return true;
  if (const auto* const stop = std::get_if<need::EndOfWaiting>(&*need_)) {
    if (speaker_ != nullptr && !speaker_->abandon())
      throw Error(stop->cause + ", in the middle of a transaction");
    if (speaker_ != nullptr) position_ = next_ = speaker_->next();
    return false;
  }
  if (const auto* const wal = std::get_if<need::SoundWal>(&*need_)) {
    meet_damage(*wal);
  } else if (const auto* const timeline = std::get_if<need::NewTimeline>(&*need_)) {
    follower_.value().switch_to(*timeline);
    cluster().go_back_to(timeline->fork);
    witnesses_.cut_off(timeline->fork);
    position_ = std::min(position_, timeline->fork);
    meet_in([](DatabaseDecoder&) { return true; });
  } else {
    // Where one database has old large values, the others are likely to, and one scan serves them all.
    const bool is_shared = std::holds_alternative<need::OlderValues>(*need_);
    meet_in([&](DatabaseDecoder& each) { return &each == speaker_ || (is_shared && each.can_meet(*need_)); });
  }
  return true;
}

bool ClusterRun::meet_in(const std::function<bool(DatabaseDecoder&)>& is_concerned) {
  bool is_met = true;
  for (auto& [oid, decoder] : decoders_) {
    if (!is_concerned(decoder)) continue;
    is_met = decoder.meet(need_.value()) && is_met;
    behind_.insert(oid);
  }
  return is_met;
}

// Damage that only going back has reached need not stop the run.
void ClusterRun::meet_damage(const need::SoundWal& need) {
  if (follower_ && follower_->relists_for(need)) return;
  const Lsn damage = need.error.lsn;
  if (damage >= first_scan_ || !meet_in([&](DatabaseDecoder& each) { return each.position() <= damage; }))
    throw WalError(need.error);
  map_.value().avoid(damage);
  position_ = first_scan_;
  summary_.warn("earlier WAL could not be used: " + need.error.summary());
}

void ClusterRun::save(Lsn next) {
  merger_.flush();
  sink_.save({.next = next});
}

void ClusterRun::finish() {
  check_end_of_range(position_, end_, landmarks_, options_, wal_, summary_);
  const std::vector<UsageError> unmatched = unmatched_databases(cluster(), choice_);
  if (unmatched.size() == choice_.patterns().size()) throw UsageError(unmatched.front());
  for (const UsageError& error : unmatched)
    summary_.warn(fmt::format("{}. {}", error.cause(), error.remedy()));
}

DecodeSummary decode_databases(Archive& archive, const DecodeOptions& options,
                               const DatabaseChoice& databases, ThreadPool& pool, ChangeSink& sink) {
  return ClusterRun(archive, options, databases, pool, sink).run();
}

}  // namespace walsift
