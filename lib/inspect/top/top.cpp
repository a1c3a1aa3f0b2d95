#include "inspect/top/top.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "inspect/common/relation_names.h"
#include "pg/record/rmgr_names.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"

namespace walsift {
namespace {

void keep_largest(std::vector<TopRow>& rows, std::size_t limit) {
  std::ranges::sort(rows, [](const TopRow& a, const TopRow& b) {
    return std::tie(b.volume.bytes, a.database, a.name) < std::tie(a.volume.bytes, b.database, b.name);
  });
  rows.resize(std::min(rows.size(), limit));
}

// One way of sharing out the records.
class Grouping {
 public:
  virtual ~Grouping() = default;

  virtual void add(const Record& record, const Volume& volume) = 0;
  virtual std::vector<TopRow> rows() const = 0;
};

class TypeGrouping final : public Grouping {
 public:
  explicit TypeGrouping(const Major& major) : major_(major) {}

  void add(const Record& record, const Volume& volume) override {
    volumes_[{record.rmgr(), record_type(record.rmgr(), record.info())}] += volume;
  }

  std::vector<TopRow> rows() const override {
    std::vector<TopRow> rows;
    for (const auto& [type, volume] : volumes_) {
      const auto [rmgr, info] = type;
      rows.push_back({fmt::format("{}/{}", rmgr_name(rmgr), record_type_name(major_, rmgr, info)), volume});
    }
    return rows;
  }

 private:
  const Major& major_;
  std::map<std::pair<Rmgr, std::uint8_t>, Volume> volumes_;
};

// A record counts for the file of its first block, and each page image for its own file.
class FileGrouping final : public Grouping {
 public:
  explicit FileGrouping(const TopOptions& options) : options_(options) {}

  void add(const Record& record, const Volume& volume) override {
    const Volume bare{1, volume.bytes - volume.image_bytes, 0};
    if (!record.blocks().empty()) {
      volume_of(record.blocks().front().file, record.lsn()) += bare;
    } else if (record.rmgr() == Rmgr::kStorage && !files_managed_by(record).empty()) {
      volume_of(files_managed_by(record)[0], record.lsn()) += bare;
    } else {
      without_file_[record.rmgr()] += bare;
    }
    for (const BlockRef& block : record.blocks()) {
      const std::size_t size = block.image.stored.size();
      if (size > 0) volume_of(block.file, record.lsn()) += {0, size, size};
    }
  }

  std::vector<TopRow> rows() const override {
    std::map<std::pair<std::string, std::string>, Volume> by_name;
    for (const auto& [file, periods] : files_) {
      for (const Period& period : periods)
        by_name[{database_of(file, period), name_of(file, period)}] += period.volume;
    }
    for (const auto& [rmgr, volume] : without_file_)
      by_name[{"", fmt::format("({} records)", rmgr_name(rmgr))}] += volume;
    std::vector<TopRow> rows;
    rows.reserve(by_name.size());
    for (const auto& [name, volume] : by_name) rows.push_back({name.second, volume, name.first});
    return rows;
  }

 private:
  // While a file has one name.
  struct Period {
    const RelationNames::Name* name;
    Lsn start;
    Volume volume;
  };

  Volume& volume_of(const RelFile& file, Lsn lsn) {
    const RelationNames::Name* const name =
        options_.names != nullptr ? options_.names->find(file, lsn) : nullptr;
    std::vector<Period>& periods = files_[file];
    if (periods.empty() || periods.back().name != name) periods.push_back({name, lsn, {}});
    return periods.back().volume;
  }

  std::string name_of(const RelFile& file, const Period& period) const {
    if (options_.by == TopBy::kDatabase) return database_name(file.database, period.start);
    if (period.name == nullptr) return file_text(file);
    return options_.by == TopBy::kTable ? period.name->table : period.name->relation;
  }

  std::string database_of(const RelFile& file, const Period& period) const {
    const bool is_shown = options_.by != TopBy::kDatabase && period.name != nullptr &&
                          options_.names->database(file.database, period.start)->is_shown;
    return is_shown ? database_name(file.database, period.start) : "";
  }

  // A database that was renamed goes by its last name.
  std::string database_name(Oid database, Lsn lsn) const {
    if (database == Oid{}) return "(shared catalogs)";
    const auto* const known = options_.names != nullptr ? options_.names->database(database, lsn) : nullptr;
    return known != nullptr ? known->life.label_at(options_.range.end) : std::to_string(raw(database));
  }

  const TopOptions& options_;
  std::unordered_map<RelFile, std::vector<Period>> files_;
  std::map<Rmgr, Volume> without_file_;
};

// Keeps the open transactions, and only the largest of those that have ended.
class TransactionGrouping final : public Grouping {
 public:
  explicit TransactionGrouping(std::size_t limit) : limit_(limit) {}

  void add(const Record& record, const Volume& volume) override {
    const XactOp op = xact_op(record.info());
    if (record.rmgr() != Rmgr::kTransaction || !(is_commit(op) || is_abort(op))) {
      open_[record.xid()] += volume;
      return;
    }
    const XactEnd end = parse_xact_end(record);
    Volume whole = volume;
    whole += take(end.xid);
    for (const Xid subxid : end.subxids) whole += take(subxid);
    if (whole.bytes < smallest_kept_) return;
    ended_.push_back({std::to_string(raw(end.xid)), whole});
    if (ended_.size() / 2 <= limit_) return;
    keep_largest(ended_, limit_);
    smallest_kept_ = ended_.back().volume.bytes;
  }

  std::vector<TopRow> rows() const override {
    std::vector<TopRow> rows = ended_;
    for (const auto& [xid, volume] : open_) {
      rows.push_back({xid == Xid{} ? "(no transaction)" : std::to_string(raw(xid)), volume});
    }
    return rows;
  }

 private:
  Volume take(Xid xid) {
    const auto node = open_.extract(xid);
    return node ? node.mapped() : Volume{};
  }

  std::size_t limit_;
  std::uint64_t smallest_kept_ = 0;
  std::unordered_map<Xid, Volume> open_;
  std::vector<TopRow> ended_;
};

std::unique_ptr<Grouping> grouping_for(const TopOptions& options, const Major& major) {
  if (options.by == TopBy::kType) return std::make_unique<TypeGrouping>(major);
  if (options.by == TopBy::kTransaction) return std::make_unique<TransactionGrouping>(options.limit);
  return std::make_unique<FileGrouping>(options);
}

// A checkpoint is left out: its time is that of its start, which may be long before its record.
std::optional<Timestamp> time_of(const Record& record) {
  if (record.rmgr() == Rmgr::kTransaction) {
    const XactOp op = xact_op(record.info());
    if (is_commit(op) || is_abort(op)) return parse_xact_time(record);
  }
  if (record.rmgr() == Rmgr::kXlog && xlog_op(record.info()) == XlogOp::kRestorePoint) {
    return parse_restore_point(record).time;
  }
  return std::nullopt;
}

void measure_span(const RecordSpan& span, const ClusterIdentity& cluster, Grouping& grouping,
                  TopReport& report) {
  if (report.total.records == 0) report.start = span.records.front().lsn;
  report.end = span.records.back().end(cluster.segment_size);
  Record record;
  for (const RawRecord raw_record : span.records) {
    try {
      record.decode(raw_record, *cluster.major);
      const Volume volume = Volume::of(record);
      grouping.add(record, volume);
      report.total += volume;
      report.chart.add(volume);
      if (const auto time = time_of(record)) report.chart.reach(*time);
    } catch (Error& error) {
      error.locate(place_text(span.chunk->file, raw_record.lsn));
      throw;
    }
  }
}

}  // namespace

TopReport measure_wal(const Archive& archive, const TopOptions& options, ThreadPool& pool) {
  TopReport report;
  const std::unique_ptr<Grouping> grouping = grouping_for(options, *archive.identity().major);
  RecordRange range(archive, options.range, pool);
  for (bool more = true; more;) {
    try {
      const RecordSpan span = range.next(SIZE_MAX);
      more = !span.records.empty();
      if (more) measure_span(span, archive.identity(), *grouping, report);
    } catch (const WalError& damage) {
      report.damage.push_back(damage);
      more = range.skip_damage().has_value();
    }
  }
  report.chart.finish();
  report.rows = grouping->rows();
  keep_largest(report.rows, options.limit);
  report.others = report.total;
  for (const TopRow& row : report.rows) report.others -= row.volume;
  return report;
}

}  // namespace walsift
