#include "inspect/dump/dump.h"

#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "base/object_pool.h"
#include "base/prefetch.h"
#include "inspect/dump/image_folder.h"
#include "inspect/dump/record_json.h"
#include "inspect/dump/record_text.h"

namespace walsift {
namespace {

// So many records give a few hundred kilobytes of text, which are still in the cache when they are written.
constexpr std::size_t kRecordsToPrint = 2048;
constexpr std::size_t kRecordsToCount = 16384;
constexpr std::size_t kPrefetchDistance = 16;
constexpr std::chrono::milliseconds kPollInterval{200};

// They usually straddle two cache lines.
void prefetch_headers(RawRecord record) {
  prefetch_line(record.data);
  prefetch_line(record.data + 2 * RawRecord::kHeaderSize);
}

// What a job prints with. It passes from job to job, with its memory and its caches.
struct Printers {
  RecordTextPrinter text;
  RecordJsonPrinter json;
  Buffer out;
};

// What one job makes of its records.
struct Batch {
  std::unique_ptr<Printers> printers;
  Statistics statistics;
  Lsn end;  // of the last record that passed the filter
  std::vector<Error> errors;
};

class Dumper {
 public:
  Dumper(Archive& archive, const DumpOptions& options, ThreadPool& pool, File& out)
      : archive_(archive),
        options_(options),
        major_(*archive.identity().major),
        types_(major_),
        out_(out),
        range_(archive, options.range, pool),
        remaining_(options.limit),
        jobs_(pool, 4 * std::size_t{pool.threads()}) {
    if (!options.image_folder.empty()) images_.emplace(options.image_folder, options.range.lineage);
  }

  bool run();

 private:
  bool prints_records() const { return !options_.quiet && !options_.statistics; }
  bool must_stop() const {
    return remaining_ == 0 || (options_.interrupted != nullptr && *options_.interrupted);
  }

  void read_available();
  void note_first_record(Lsn lsn);
  void apply_limit(RecordSpan& span);
  void submit(RecordSpan span);
  std::unique_ptr<Printers> spare_printers() const;
  Batch process(const RecordSpan& span) const;
  void take_batch();
  void drain();

  bool goes_on_after_end();
  bool goes_on_after(const WalError& damage);
  void wait_for_more();
  void print_statistics();

  Archive& archive_;
  const DumpOptions& options_;
  const Major& major_;
  const RecordTypes types_;
  std::optional<ImageFolder> images_;
  File& out_;

  RecordRange range_;
  std::optional<std::uint64_t> remaining_;
  std::optional<Lsn> first_record_;
  std::optional<Lsn> last_damage_;
  std::optional<WalError> failure_;
  bool sound_ = true;

  Statistics statistics_;
  Lsn end_;
  ObjectPool<Printers> spare_printers_;
  OrderedJobs<Batch> jobs_;  // last, because its jobs use the rest
};

bool Dumper::run() {
  for (bool more = true; more;) {
    try {
      read_available();
      drain();
      more = !must_stop() && goes_on_after_end();
    } catch (const WalError& damage) {
      drain();
      more = goes_on_after(damage) && !must_stop();
    }
  }
  if (options_.strict && !first_record_ && !failure_ && !must_stop() && !options_.range.since &&
      !options_.range.until) {
    throw Error(
        fmt::format("no whole record lies between {} and the end of the range", options_.range.start.text()));
  }
  print_statistics();
  if (failure_) throw WalError(*failure_);
  return sound_;
}

void Dumper::read_available() {
  while (!must_stop()) {
    RecordSpan span = range_.next(prints_records() ? kRecordsToPrint : kRecordsToCount);
    if (span.records.empty()) return;
    if (!first_record_) note_first_record(span.records.front().lsn);
    if (remaining_) apply_limit(span);
    submit(std::move(span));
  }
}

void Dumper::note_first_record(Lsn lsn) {
  first_record_ = lsn;
  const Lsn start = options_.range.start;
  if (lsn == start || start.value % archive_.identity().segment_size == 0 || options_.range.since) return;
  const auto skipped = static_cast<std::uint32_t>(lsn - start);
  const Dialect& dialect = dialect_of(major_);
  const std::string note =
      fmt::format("first record is after {}, at {}, skipping over {} byte{}", dialect.lsn_text(start),
                  dialect.lsn_text(lsn), skipped, skipped == 1 ? "" : "s");
  if (dialect.notes_skip_on_stdout && !options_.json) {
    out_.write(to_bytes(note + "\n"));
  } else {
    options_.on_note(note);
  }
}

// The limit counts records that pass the filter, which only a look at each in order can do.
void Dumper::apply_limit(RecordSpan& span) {
  Record record;
  std::uint64_t remaining = remaining_.value_or(0);
  std::size_t count = 0;
  for (; count < span.records.size() && remaining > 0; ++count) {
    if (!options_.filter.accepts_header(span.records[count])) continue;
    try {
      record.decode(span.records[count], major_);
      if (options_.filter.accepts_content(record)) --remaining;
    } catch (const Error&) {
      continue;  // the job reports it
    }
  }
  remaining_ = remaining;
  span.records = span.records.first(count);
}

void Dumper::submit(RecordSpan span) {
  while (jobs_.full() || jobs_.ready()) take_batch();
  jobs_.submit([this, span = std::move(span)] { return process(span); });
}

std::unique_ptr<Printers> Dumper::spare_printers() const {
  if (auto spare = spare_printers_.take()) return spare;
  return std::make_unique<Printers>(RecordTextPrinter(types_, major_, options_.block_details, options_.names),
                                    RecordJsonPrinter(types_, options_.names));
}

Batch Dumper::process(const RecordSpan& span) const {
  Batch batch{.printers = spare_printers()};
  auto& [text, json, out] = *batch.printers;
  Record record;
  const bool filters_content = options_.filter.needs_content();
  const bool only_counts = !prints_records() && !filters_content;
  const RawRecord* last = nullptr;
  for (std::size_t i = 0; i < span.records.size(); ++i) {
    if (i + kPrefetchDistance < span.records.size()) {
      prefetch_headers(span.records[i + kPrefetchDistance]);
    }
    const RawRecord& raw_record = span.records[i];
    if (!options_.filter.accepts_header(raw_record)) continue;
    if (only_counts && PlainRecord(raw_record)) {
      batch.statistics.add(raw_record, {1, raw_record.size(), 0});
      last = &raw_record;
      continue;
    }
    try {
      record.decode(raw_record, major_);
      if (filters_content && !options_.filter.accepts_content(record)) continue;
      last = &raw_record;
      if (!prints_records()) {
        batch.statistics.add(raw_record, Volume::of(record));
      } else if (options_.json) {
        json.print(record, out);
      } else {
        text.print(record, out);
      }
      if (images_) images_->save(record);
    } catch (Error& error) {
      error.locate(place_text(span.chunk->file, raw_record.lsn));
      batch.errors.push_back(error);
      if (!options_.keep_going) break;
    }
  }
  if (last != nullptr) batch.end = last->end(archive_.identity().segment_size);
  return batch;
}

void Dumper::take_batch() {
  Batch batch = jobs_.take();
  out_.write(batch.printers->out.bytes());
  statistics_.add(batch.statistics);
  end_ = std::max(end_, batch.end);
  for (const Error& error : batch.errors) {
    if (!options_.keep_going) {
      print_statistics();
      throw Error(error);
    }
    sound_ = false;
    options_.on_damage(error);
  }
  batch.printers->out.clear();
  spare_printers_.give(std::move(batch.printers));
}

void Dumper::drain() {
  while (!jobs_.empty()) take_batch();
}

bool Dumper::goes_on_after_end() {
  const WalError* const early_end = range_.early_end();
  if (early_end == nullptr) return false;
  if (options_.follow) {
    if (const auto succession = archive_.succession()) throw Error(*succession);
    wait_for_more();
    return true;
  }
  if (options_.strict) {
    const Error description(early_end->place(), "the WAL ends here: " + early_end->cause(),
                            "As in pg_waldump, that is an error within a range that was asked for. With no "
                            "--start and no STARTSEG, dump reads all there is and exits with 0.");
    failure_.emplace(early_end->fault, early_end->segment, early_end->lsn, description);
  }
  return false;
}

bool Dumper::goes_on_after(const WalError& damage) {
  if (options_.keep_going) {
    sound_ = false;
    options_.on_damage(damage);
    const std::optional<Lsn> resumed = range_.skip_damage();
    options_.on_note(resumed ? "resuming at " + resumed->text() : "no sound record follows");
    return resumed.has_value();
  }
  if (!options_.follow) {
    failure_ = damage;
    return false;
  }
  // A file that is still being copied looks damaged, and segments may arrive out of order.
  if (std::exchange(last_damage_, damage.lsn) != damage.lsn) {
    options_.on_note(fmt::format("waiting: {}", damage.summary()));
  }
  wait_for_more();
  range_.retry();
  return true;
}

void Dumper::wait_for_more() {
  std::this_thread::sleep_for(kPollInterval);
  archive_.refresh();
}

void Dumper::print_statistics() {
  if (!options_.statistics || options_.quiet) return;
  // pg_waldump gives up at once if it cannot read a file, or finds no first record.
  const bool lacks_file =
      failure_ && (failure_->fault == Fault::kMissingSegment || failure_->fault == Fault::kTruncatedSegment);
  if (options_.strict && !options_.json && failure_ && (lacks_file || !first_record_)) return;
  Buffer text;
  if (options_.json) {
    statistics_.print_json(major_, *options_.statistics, text);
  } else {
    statistics_.print_text(major_, *options_.statistics, first_record_.value_or(Lsn{}), end_, text);
  }
  out_.write(text.bytes());
}

}  // namespace

bool dump_records(Archive& archive, const DumpOptions& options, ThreadPool& pool, File& out) {
  return Dumper(archive, options, pool, out).run();
}

}  // namespace walsift
