#include "walsift/walsift.h"

#include <algorithm>
#include <map>

#include "base/option_names.h"
#include "pg/record/rmgr_names.h"
#include "pg/time.h"
#include "rows/extract/extraction.h"
#include "rows/filter/filtered_reader.h"
#include "rows/source/source_cluster.h"
#include "wal/wal_source.h"

namespace walsift {
namespace {

std::string name_in_library(std::string_view option) {
  static const std::map<std::string_view, std::string> kMembers{
      {"restore-command", "WalOptions::restore_command"},
      {"system-id", "WalOptions::system_id"},
      {"start", "WalRange::start"},
      {"end", "WalRange::end"},
      {"timeline", "WalRange::timeline"},
      {"at", "Moment::lsn"},
      {"before", "Moment::before_xid"},
      {"catalog", "RowSource::catalog"},
      {"base-backup", "RowSource::base_backup"},
      {"dbname", "RowSource::dbname"},
      {"exclude-table", "RowSource::exclude_tables"},
      {"exclude-column", "RowSource::exclude_columns"},
      {"table", "RowSource::tables"}};
  const auto member = kMembers.find(option);
  return member != kMembers.end() ? member->second
                                  : fmt::format("the walsift program's option \"{}\"", option);
}

std::optional<Lsn> to_lsn(std::optional<std::uint64_t> value) {
  return value ? std::optional(Lsn{*value}) : std::nullopt;
}

SourceOptions source_options(const RowSource& source) {
  return {
      .snapshot_path = source.catalog,
      .backups = {source.base_backup.empty() ? std::vector<std::string>{} : std::vector{source.base_backup}},
      .database = source.dbname};
}

MomentChoice moment_choice(const Moment& moment) {
  if ((moment.lsn ? 1 : 0) + (moment.time ? 1 : 0) + (moment.before_xid ? 1 : 0) > 1)
    throw Error("the moment is given more than once", "Set only one of lsn, time and before_xid.");
  MomentChoice choice{.lsn = to_lsn(moment.lsn), .timeline = moment.timeline};
  if (moment.time) {
    choice.time = std::max(moment.time->time_since_epoch().count(), INT64_MIN + kUnixMicrosAtEpoch) -
                  kUnixMicrosAtEpoch;
  }
  if (moment.before_xid) choice.before = Xid{*moment.before_xid};
  return choice;
}

// One image of a row, as text.
class PrintedRow {
 public:
  std::span<const RowValue> print(const Table& table, std::span<const std::size_t> columns,
                                  std::span<const Value> image) {
    values_.clear();
    if (texts_.size() < columns.size()) texts_.resize(columns.size());
    for (const std::size_t i : columns) {
      values_.push_back(print(table.columns[i], image[i], texts_[values_.size()]));
    }
    return values_;
  }

 private:
  static RowValue print(const Column& column, const Value& value, Buffer& text) {
    if (value.state == Value::State::kNull) return {column.name, RowValue::State::kNull};
    if (value.state == Value::State::kUnknown) return {column.name, RowValue::State::kUnknown};
    text.clear();
    try {
      append_value_text(*column.type, value, text);
    } catch (const UnprintableValue&) {
      return {column.name, RowValue::State::kUnknown};
    }
    return {column.name, RowValue::State::kKnown, text.text()};
  }

  std::vector<RowValue> values_;
  std::vector<Buffer> texts_;
};

class VisitingSink final : public ChangeSink {
 public:
  VisitingSink(TableFilter filter, const std::function<bool(const RowChange&)>& visit)
      : reader_(std::move(filter)), visit_(visit) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override {
    for (const Change& change : batch->changes) {
      if (done_ || failed_) return;
      const FilteredRow* const row = reader_.read(*batch, change);
      if (!row) continue;
      // Whatever the visitor throws, the decoder's last batch must not reach it afterwards.
      failed_ = true;
      if (!visit_(describe(change, *row))) done_ = true;
      failed_ = false;
    }
  }

  bool misses_unknowns(const ChangeBatch& batch, const Change& change) override {
    return reader_.misses_unknowns(batch, change);
  }

  // Whether the visitor has had enough.
  const std::atomic<bool>& done() const { return done_; }

 private:
  RowChange describe(const Change& change, const FilteredRow& row) {
    using std::chrono::microseconds;
    RowChange result{.op = op_name(row.op),
                     .xid = raw(change.commit.xid),
                     .lsn = change.lsn.value,
                     .commit_lsn = change.commit.lsn.value,
                     .commit_time = std::chrono::sys_time<microseconds>(
                         microseconds(change.commit.time + kUnixMicrosAtEpoch))};
    if (row.op == Op::kDdl) result.detail = action_name(change.notice->action);
    if (row.op == Op::kGap) result.detail = change.notice->reason;
    if (change.table == nullptr) return result;
    result.schema = change.table->schema;
    result.table = change.table->name;
    if (row.has_before()) result.before = before_.print(*change.table, row.columns, row.before);
    if (row.has_after()) result.after = after_.print(*change.table, row.columns, row.after);
    return result;
  }

  FilteredReader reader_;
  const std::function<bool(const RowChange&)>& visit_;
  PrintedRow before_, after_;
  std::atomic<bool> done_ = false;
  bool failed_ = false;
};

// False if the visitor has stopped, or was given an unknown value.
bool visit_rows(Extraction& extraction, const std::function<bool(const TableRow&)>& visit) {
  struct Enough : std::exception {};
  FilteredReader reader(extraction.filter());
  PrintedRow printed;
  bool is_whole = true;
  try {
    extraction.read([&](const ExtractedTable& chosen, const std::shared_ptr<const ChangeBatch>& batch) {
      const Table& table = *chosen.table;
      for (const Change& change : batch->changes) {
        const FilteredRow* const row = reader.read(*batch, change);
        if (row == nullptr) continue;
        const std::span<const RowValue> values = printed.print(table, row->columns, row->after);
        is_whole = is_whole && std::ranges::count(values, RowValue::State::kUnknown, &RowValue::state) == 0;
        if (!visit({table.schema, table.name, values})) throw Enough();
      }
    });
  } catch (const Enough&) {
    return false;
  }
  return is_whole;
}

}  // namespace

struct Wal::State {
  explicit State(const WalOptions& options)
      : archive_options{.paths = options.paths,
                        .restore_command = options.restore_command,
                        .system_id = options.system_id},
        archive(archive_options),
        pool(options.threads) {}

  // Of successive clusters, the source may be of an earlier one.
  Archive& archive_for(const SourceOptions& source) {
    if (archive_options.system_id || archive.clusters().size() < 2) return archive;
    ArchiveOptions options = archive_options;
    options.hints.source = [&] { return cluster_of(source); };
    return archive_of_source.emplace(options);
  }

  ArchiveOptions archive_options;
  std::optional<Archive> archive_of_source;
  Archive archive;
  ThreadPool pool;
};

Wal::Wal(const WalOptions& options) {
  set_option_namer(name_in_library);
  state_ = std::make_unique<State>(options);
}
Wal::Wal(Wal&& other) noexcept = default;
Wal& Wal::operator=(Wal&& other) noexcept = default;
Wal::~Wal() = default;

int Wal::major_version() const { return state_->archive.identity().major->number; }

std::uint64_t Wal::system_id() const { return state_->archive.identity().system_id; }

void Wal::read_records(const WalRange& range, const std::function<bool(const WalRecord&)>& visit) {
  const Archive& archive = state_->archive;
  const WalSource wal{archive, archive.lineage(range.timeline), state_->pool};
  RecordReader reader(archive,
                      {.lineage = wal.lineage,
                       .start = to_lsn(range.start).value_or(archive.begin(wal.lineage)),
                       .end = to_lsn(range.end).value_or(kMaxLsn)},
                      wal.pool);
  std::vector<WalBlock> blocks;
  const auto take = [&](const Record& record) {
    blocks.clear();
    for (const BlockRef& block : record.blocks()) {
      blocks.push_back({raw(block.file.tablespace), raw(block.file.database), raw(block.file.number),
                        static_cast<std::uint8_t>(block.fork), block.number, block.has_image(), block.data});
    }
    return visit({record.lsn().value, raw(record.xid()), record.raw().size(), rmgr_name(record.rmgr()),
                  record_type_name(record.major(), record.rmgr(), record.info()), blocks, record.main()});
  };
  Record record;
  while (const auto chunk = reader.next()) {
    if (!wal.visit_chunk(*chunk, record, take)) return;
  }
}

ChangeSummary Wal::read_changes(const RowSource& source, const WalRange& range,
                                const std::function<bool(const RowChange&)>& visit) {
  if (source.catalog.empty() && source.base_backup.empty() && state_->archive.repositories().empty())
    throw Error("the tables' definitions are missing",
                "Set RowSource::catalog, RowSource::base_backup, or both.");
  const TableFilter filter(source.tables, {source.exclude_tables, source.exclude_columns});
  VisitingSink sink(filter, visit);
  const DecodeOptions options{
      .source = source_options(source),
      .range = {.start = to_lsn(range.start), .end = to_lsn(range.end), .timeline = range.timeline},
      .selection = filter.selection(),
      .stop = &sink.done()};
  DecodeSummary decoded;
  try {
    decoded = decode_changes(state_->archive_for(options.source), options, state_->pool, sink);
  } catch (const Error& error) {
    if (!sink.done()) throw;
    decoded.warn("after the last change that was visited: " + error.summary());
  }
  const std::vector<UnmatchedEntry> unmatched = filter.unmatched();
  if (!sink.done() && !unmatched.empty() && unmatched.size() == source.tables.size())
    throw Error("no table matches " + unmatched.front().name, unmatched.front().suggestion);
  for (const UnmatchedEntry& pattern : filter.unmatched_exclusions())
    decoded.warn("nothing matches " + pattern.name);
  ChangeSummary summary{.warnings = std::move(decoded.warnings),
                        .commits_left_out = decoded.commits_left_out};
  for (const UnmatchedEntry& entry : unmatched) summary.unmatched_tables.push_back(entry.name);
  return summary;
}

TableSummary Wal::read_table(const RowSource& source, const Moment& moment,
                             const std::function<bool(const TableRow&)>& visit) {
  if (source.base_backup.empty() && state_->archive.repositories().empty())
    throw Error("the tables' rows come from a backup, and none is given", "Set RowSource::base_backup.");
  const ExtractOptions options{.source = source_options(source),
                               .moment = moment_choice(moment),
                               .tables = source.tables,
                               .exclusions = {source.exclude_tables, source.exclude_columns}};
  Extraction extraction(&state_->archive_for(options.source), options, state_->pool);
  const bool is_whole = visit_rows(extraction, visit);
  return {extraction.lsn().value, extraction.timeline(), is_whole && extraction.summary().complete(),
          extraction.summary().warnings};
}

}  // namespace walsift
