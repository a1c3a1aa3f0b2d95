#include "wal/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "wal/framer.h"
#include "wal/index/index_cursor.h"
#include "wal/index/replay.h"
#include "wal/record_scan.h"

namespace walsift {
namespace {

constexpr std::uint64_t kPollingLookAhead = std::uint64_t{128} << 10;

struct OwningChunk : RecordChunk {
  std::shared_ptr<Slice> slice;
};

// Whether WAL that simply ends can look like this.
bool may_be_end(Fault fault, bool file_may_grow) {
  switch (fault) {
    case Fault::kMissingSegment:
    case Fault::kBlankPage:
    case Fault::kStalePage:
    case Fault::kStaleRecord:
    case Fault::kBlankRecord: return true;
    case Fault::kTruncatedSegment:
    case Fault::kBadRecordHeader:
    case Fault::kBadChecksum: return file_may_grow;  // a write that was torn, or is under way
    default: return false;
  }
}

}  // namespace

struct RecordReader::State {
  State(const Archive& archive, ReadOptions read_options, ThreadPool& pool)
      : options(std::move(read_options)),
        source{archive, options.lineage},
        index(source, options),
        slices(source, options, pool, options.indexes ? &index : nullptr),
        framer(source, slices) {}

  void find_start();
  bool is_rest_of_switch(Lsn boundary);
  std::shared_ptr<const RecordChunk> advance();
  const RunSummary* known_run();
  std::shared_ptr<const RecordChunk> take_ready_run();
  std::shared_ptr<const RecordChunk> read_chunk();
  bool summarise(RecordBoundary due, RawRecord first, RecordRun& run);
  void read_anew();
  RecordRun& run_after(Slice& slice);
  bool is_end_of_wal(const WalError& error);
  bool is_being_copied(const WalError& error);
  bool may_yet_arrive(const WalError& error);
  bool is_past_promotion(const WalError& error) const;
  WalError with_zeros_told_apart(const WalError& error);
  WalError reworded(const WalError& error);
  bool later_segment_is_written(Lsn lsn) const;
  Lsn resume_search_start(const WalError& error) const;
  Lsn position() const { return std::max(options.start, at.next); }

  ReadOptions options;
  LineageView source;
  IndexCursor index;
  SliceQueue slices;
  Framer framer;

  bool started = false, finished = false;
  bool switched = false;  // the last record was a SWITCH
  RecordBoundary at;
  bool is_placed = true;     // `at` comes from the files as they are now
  bool passed_over = false;  // and from the index
  std::optional<ControlReplay> replay;
  KnownWriters writers;
  Buffer joined;
  std::optional<WalError> damage, end_of_wal;
};

// A SWITCH that crosses into a segment leaves the rest of that segment empty.
bool RecordReader::State::is_rest_of_switch(Lsn boundary) {
  const Lsn page = round_down(boundary, kWalPageSize);
  const Lsn content = source.record_start(page);
  if (boundary <= content || boundary - content >= RawRecord::kHeaderSize) return false;
  const Slice& slice = *slices.at(page);
  return boundary + 4 <= slice.filled && load<std::uint32_t>(slice.at(boundary)) == 0;
}

void RecordReader::State::find_start() {
  const Lsn segment = round_down(options.start, source.segment_size());
  // The page before a start that is a page's first byte is written even where the WAL ends there.
  const Lsn page =
      options.start == segment ? segment : round_down(Lsn{options.start.value - 1}, kWalPageSize);
  if (page != segment) {
    try {
      at.next = framer.first_boundary(page);
      if (!is_rest_of_switch(at.next)) return;
    } catch (const WalError& error) {
      if (error.lsn != page || error.fault != Fault::kBlankPage) throw;
    }
  }
  // The start may lie in what a SWITCH left unused, which only the records before it can tell.
  at.next = framer.first_boundary(segment);
  if (at.next < segment + kWalPageSize && is_rest_of_switch(at.next)) {
    const Lsn following = segment + source.segment_size();
    if (!source.archive.is_unwritten(source.lineage, following) &&
        !framer.find_sound_record(at.next, following, Lsn{})) {
      at.next = following;
    }
  }
}

// The run that a job made ahead of time, if it fits here.
RecordRun& RecordReader::State::run_after(Slice& slice) {
  RecordRun* run = &slice.runs.front();
  if (run->begin != at.next) {
    run = &slice.runs.emplace_back();
    scan_records(source, slice, options, at.next, *run);
  }
  if (run->last.value != 0 && run->first_link != at.previous)
    scan_records(source, slice, options, kMaxLsn, *run);
  run->begin = kMaxLsn;  // used up
  return *run;
}

const RunSummary* RecordReader::State::known_run() {
  if (!options.follows || !is_placed) return nullptr;
  if (!started) return index.run_from(options.start);
  return at.previous.value == 0 ? nullptr : index.run_after(at.previous, at.next);
}

// Gives the next records from the index if it can, and else from the files. Null if none of them is wanted.
std::shared_ptr<const RecordChunk> RecordReader::State::advance() {
  if (!options.indexes) return read_chunk();
  if (started) index.leave(at.next);
  if (!replay) {
    const RunSummary* const run = known_run();
    if (run != nullptr && index.may_pass_over(*run, position()))
      replay.emplace(*run, options, position(), index.path_at(run->begin), writers);
  } else if (!index.may_pass_over(replay->run(), position())) {
    replay.reset();
  }
  if (!replay) {
    auto chunk = std::exchange(passed_over, false) ? take_ready_run() : nullptr;
    if (!chunk) chunk = read_chunk();
    if (chunk && options.skips_idle_ends) {
      for (const RawRecord record : chunk->records) writers.note(record.xid());
    }
    return chunk;
  }
  auto chunk = replay->next(source.segment_size(), at);
  started = passed_over = true;
  if (replay->is_done()) replay.reset();
  return chunk;
}

// A slice's job expects the reader to have read the record that reaches into it. If the index gave that one,
// this saves scanning the slice again.
std::shared_ptr<const RecordChunk> RecordReader::State::take_ready_run() {
  if (source.record_start(at.next) >= options.end) return nullptr;
  auto chunk = std::make_shared<OwningChunk>();
  chunk->slice = slices.at(at.next);
  RecordRun& run = chunk->slice->runs.front();
  if (run.begin != at.next || run.records.size() == 1 || run.first_link != at.previous) return nullptr;
  run.begin = kMaxLsn;  // used up
  at = {run.end, run.last};
  if (run.summary) index.add(std::move(*run.summary));
  chunk->records = std::span(run.records).subspan(1);
  chunk->file = chunk->slice->file.extent.path;
  chunk->prepared = std::move(run.prepared);
  return chunk;
}

// Gives the index what was just read. If the pass wants only the run's control records, they come from its
// summary too, which spares the reader's thread all the others. Returns whether they do.
bool RecordReader::State::summarise(RecordBoundary due, RawRecord first, RecordRun& run) {
  // With nothing known before it, this may be what an older segment left in a recycled file.
  if (due.previous.value == 0 && first.lsn - first.previous() >= source.segment_size() &&
      first.lsn != source.record_start(round_down(first.lsn, kWalPageSize)))
    return false;
  const Lsn end = first.end(source.segment_size());
  RunSummariser summariser(*source.archive.identity().major, 0);
  summariser.add(first);
  RunSummary head =
      summariser.finish({.previous = first.previous(), .last = first.lsn, .begin = due.next, .end = end});
  if (!run.summary) {
    index.add(std::move(head));
    return false;
  }
  if (options.follows && index.may_pass_over(*run.summary, first.lsn)) {
    writers.note(first.xid());
    replay.emplace(*run.summary, options, std::max(options.start, end), index.path_at(end), writers);
    at = {end, first.lsn};
  }
  if (round_down(due.next, source.segment_size()) == round_down(end, source.segment_size())) {
    run.summary->prepend(head);
  } else {
    index.add(std::move(head));
  }
  index.add(std::move(*run.summary));
  return replay.has_value();
}

void RecordReader::State::read_anew() {
  slices.forget();
  index.leave_all();
  is_placed = !started;
}

// One record by the careful path, and all that follow it by the fast one. Null if none of them is wanted.
std::shared_ptr<const RecordChunk> RecordReader::State::read_chunk() {
  if (!started) find_start();
  started = true;
  if (switched && options.whole_files) framer.check_file_length(at.previous);
  switched = false;
  finished = source.record_start(at.next) >= options.end;
  if (finished) return nullptr;

  const RawRecord first = framer.read(at, joined);
  finished = first.lsn >= options.end;
  if (finished) return nullptr;
  const RecordBoundary due = std::exchange(at, {first.end(source.segment_size()), first.lsn});
  is_placed = true;

  auto chunk = std::make_shared<OwningChunk>();
  chunk->slice = slices.at(first.is_switch() ? first.lsn : Lsn{at.next.value - 1});
  RecordRun& run = run_after(*chunk->slice);
  if (run.last.value != 0) at = {run.end, run.last};
  switched = first.is_switch();
  if (options.observe) options.observe(first.lsn, run.count, at.previous);
  std::swap(run.joined, joined);
  run.records.front() = first;

  const bool wanted = first.lsn >= options.start && options.rmgrs[static_cast<std::size_t>(first.rmgr())];
  const bool replays = options.indexes && summarise(due, first, run);
  chunk->records = std::span(run.records).first(replays ? 1 : run.records.size()).subspan(wanted ? 0 : 1);
  chunk->file = chunk->slice->file.extent.path;
  if (!replays) chunk->prepared = std::move(run.prepared);
  slices.expect_demand(!replays);
  return chunk->records.empty() ? nullptr : chunk;
}

bool RecordReader::State::later_segment_is_written(Lsn lsn) const {
  while (const auto next = source.archive.next_segment(source.lineage, lsn + 1)) {
    if (!source.archive.is_unwritten(source.lineage, *next)) return true;
    lsn = *next;
  }
  return false;
}

Lsn RecordReader::State::resume_search_start(const WalError& error) const {
  return round_up(std::max(error.lsn, position()), 8);
}

// With archive_mode=always a standby archives a timeline's last segment under a finished one's name, with
// whatever the file held beyond the fork.
bool RecordReader::State::is_past_promotion(const WalError& error) const {
  return (error.fault == Fault::kBadRecordHeader || error.fault == Fault::kBadChecksum) &&
         source.is_left_at(at.next);
}

// Zeros from a record's boundary to the end of the file are not one bad record: the rest was never stored.
WalError RecordReader::State::with_zeros_told_apart(const WalError& error) {
  const bool opens_page = error.fault == Fault::kBlankPage && error.lsn == at.next &&
                          at.previous.value != 0 && error.lsn.value % source.segment_size() != 0;
  if ((error.fault != Fault::kBlankRecord && !opens_page) || !framer.is_zero_from(error.lsn)) return error;
  return source.error(Fault::kZeroedTail, slices.at(error.lsn)->file.extent.path, error.lsn,
                      fmt::format("the segment's WAL ends after {} of its {} bytes, and the rest is zeros",
                                  error.lsn.value % source.segment_size(), source.segment_size()));
}

// The WAL ends where nothing sound follows.
bool RecordReader::State::is_end_of_wal(const WalError& error) {
  const Lsn from = resume_search_start(error);
  const bool being_copied =
      options.polling && (error.fault == Fault::kBadCompression || error.fault == Fault::kBadFileChecksum);
  if (!being_copied && !may_be_end(error.fault, options.polling || slices.at(error.lsn)->file.may_grow()) &&
      !is_past_promotion(error)) {
    return false;
  }
  if (later_segment_is_written(error.lsn)) return false;
  Lsn until = round_down(error.lsn, source.segment_size()) + source.segment_size();
  if (options.polling) until = std::min(until, from + kPollingLookAhead);
  return !framer.find_sound_record(from, until, at.previous);
}

// At the end of the WAL: whether the file should be whole by its name, and is not.
bool RecordReader::State::is_being_copied(const WalError& error) {
  return options.polling && source.archive.awaited().waits_at(source.record_start(position())) &&
         error.fault != Fault::kMissingSegment && !slices.at(error.lsn)->file.may_grow();
}

// Whether a file that is late, or half copied, can look like this.
bool RecordReader::State::may_yet_arrive(const WalError& error) {
  if (!options.polling || !source.archive.awaited().waits_at(source.record_start(position()))) return false;
  const Lsn from = resume_search_start(error);
  const Lsn segment_end = round_up(error.lsn + 1, source.segment_size());
  switch (error.fault) {
    // With nothing before it, it was pruned.
    case Fault::kMissingSegment:
      return source.archive.previous_segment(source.lineage, error.lsn).has_value();
    case Fault::kUnreadableFile:
    case Fault::kBadFileChecksum:
    case Fault::kBadCompression: return true;
    case Fault::kBadRecordHeader:
    case Fault::kBadChecksum: return !framer.find_sound_record(from, segment_end, at.previous);
    default: return may_be_end(error.fault, true);
  }
}

// A partial file that simply ends is not damaged: the whole segment is missing.
WalError RecordReader::State::reworded(const WalError& error) {
  const bool ends = slices.at(error.lsn)->file.partial() && may_be_end(error.fault, true) &&
                    !framer.find_sound_record(resume_search_start(error),
                                              round_up(error.lsn + 1, source.segment_size()), at.previous);
  return ends ? source.missing_segment(error.lsn) : with_zeros_told_apart(error);
}

RecordReader::RecordReader(const Archive& archive, ReadOptions options, ThreadPool& pool)
    : state_(std::make_unique<State>(archive, std::move(options), pool)) {}

RecordReader::~RecordReader() = default;

std::shared_ptr<const RecordChunk> RecordReader::next() {
  State& state = *state_;
  if (state.damage) throw WalError(*state.damage);
  if (state.end_of_wal) state.read_anew();
  state.end_of_wal.reset();

  std::optional<Lsn> suspect;
  while (!state.finished && state.position() < state.options.end) {
    try {
      if (auto chunk = state.advance()) return chunk;
    } catch (const WalError& error) {
      if (state.is_end_of_wal(error)) {
        state.end_of_wal = state.options.whole_files ? state.with_zeros_told_apart(error) : error;
        state.source.archive.awaited().note(error, state.is_being_copied(error));
        break;
      }
      // The file may have been written since it was read, so only what a second reading confirms is damage.
      if (suspect == error.lsn) {
        const bool waits = state.may_yet_arrive(error);
        state.source.archive.awaited().note(error, waits);
        if (waits) {
          state.end_of_wal = error;
          break;
        }
        state.damage = state.reworded(error);
        throw WalError(*state.damage);
      }
      suspect = error.lsn;
      state.read_anew();
    }
  }
  state.index.leave_all();
  return nullptr;
}

std::optional<Lsn> RecordReader::skip_damage() {
  State& state = *state_;
  if (!state.damage) return position();
  const Lsn after = state.damage->fault == Fault::kBadLink ? Lsn{} : state.at.previous;
  const auto found =
      state.framer.find_sound_record(state.resume_search_start(*state.damage), state.options.end, after);
  state.damage.reset();
  state.started = true;
  state.switched = false;
  state.finished = !found;
  if (found) state.at = {.next = *found};
  return found;
}

Lsn RecordReader::position() const { return state_->position(); }

std::optional<Lsn> RecordReader::last_record() const {
  return state_->at.previous.value == 0 ? std::nullopt : std::optional(state_->at.previous);
}

const std::optional<WalError>& RecordReader::end_of_wal() const { return state_->end_of_wal; }

}  // namespace walsift
