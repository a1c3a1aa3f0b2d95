#include "inspect/explain/transactions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "pg/record/xact.h"
#include "pg/time.h"
#include "rows/row_reader.h"
#include "wal/reader.h"

namespace walsift {
namespace {

// The commit or prepare that `raw` is, if it ends `xid` or, without one, any transaction.
std::optional<FoundTransaction> as_ending(const RawRecord& raw, const Major& major, std::optional<Xid> xid) {
  if (raw.rmgr() != Rmgr::kTransaction) return std::nullopt;
  const auto covers = [&](const auto& ending) {
    bool found = !xid || ending.xid == xid;
    for (std::size_t i = 0; !found && i < ending.subxids.size(); ++i) found = ending.subxids[i] == xid;
    return found;
  };
  Record record;
  record.decode(raw, major);
  const XactOp op = xact_op(record.info());
  if (op == XactOp::kPrepare && !xid) {
    const XactPrepare prepare = parse_xact_prepare(record);
    return FoundTransaction{prepare.xid, raw.lsn, prepare.time, false, raw.previous()};
  }
  if (!is_commit(op)) return std::nullopt;
  const XactEnd end = parse_xact_end(record);
  return covers(end) ? std::optional(FoundTransaction{end.xid, raw.lsn, end.time, true, raw.previous()})
                     : std::nullopt;
}

// `visit` ends the search with a result. Damage ends it with none: the verdict does not hang on it.
template <class Visit>
std::optional<FoundTransaction> search_records(const Evidence& known, Lsn start, Lsn end, Visit visit) {
  const Lineage lineage = known.archive.lineage(known.timeline);
  if (known.archive.find_segment(lineage, start).copies.empty()) return std::nullopt;
  try {
    RecordReader reader(known.archive, {.lineage = lineage, .start = start, .end = end}, known.pool);
    while (const auto chunk = reader.next()) {
      for (const RawRecord& raw : chunk->records) {
        if (auto found = visit(raw, *known.archive.identity().major)) return found;
      }
    }
  } catch (const WalError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// "Key (a, b)=(1, x) already exists." or "Failing row contains (1, x, null)."
struct QuotedRow {
  std::vector<std::string> columns;  // none for a whole row
  std::string values;
};

std::string take_column_name(std::string_view& text) {
  std::string name;
  bool quoted = false;
  for (; !text.empty() && (quoted || (text.front() != ',' && text.front() != ')')); text.remove_prefix(1)) {
    if (quoted && text.starts_with("\"\"")) {
      text.remove_prefix(1);
    } else if (text.front() == '"') {
      quoted = !quoted;
      continue;
    }
    name += text.front();
  }
  return name;
}

std::optional<QuotedRow> quoted_row(std::string_view detail) {
  QuotedRow row;
  std::string_view tail = ").";
  if (consume(detail, "Key (")) {
    row.columns.push_back(take_column_name(detail));
    while (consume(detail, ", ")) row.columns.push_back(take_column_name(detail));
    if (!consume(detail, ")=(")) return std::nullopt;
    tail = ") already exists.";
  } else if (!consume(detail, "Failing row contains (")) {
    return std::nullopt;
  }
  if (!detail.ends_with(tail)) return std::nullopt;
  row.values = detail.substr(0, detail.size() - tail.size());
  return row;
}

class RowSearch : public ChangeSink {
 public:
  RowSearch(QuotedRow row, const std::string& message) : row_(std::move(row)), message_(message) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override {
    for (const Change& change : batch->changes) {
      if (change.op == Op::kGap) writers_.complete = false;
      if ((change.op != Op::kInsert && change.op != Op::kUpdate) || !writes_row(*batch, change)) continue;
      hints_at_table_ |= mentions(message_, change.table->name);
      auto& found = is_named(*change.table) || is_named(change.table->root()) ? writers_.found : elsewhere_;
      if (found.empty() || found.back().end != change.commit.lsn)
        found.push_back({change.commit.xid, change.commit.lsn, change.commit.time});
    }
  }

  void begin(const DecodeStart& start) override {
    writers_.start = start.start;
    for (const auto& table : start.tables) is_named(*table);
  }

  // The log names a constraint, which need not tell its table.
  RowWriters result() {
    if (!names_table_) writers_.found = elsewhere_;
    writers_.complete &= names_table_ || hints_at_table_;
    return writers_;
  }

 private:
  bool is_named(const Table& table) {
    std::string unique_key = table.name;
    for (const std::string& column : row_.columns) unique_key += '_' + column;
    const bool named = mentions(message_, "constraint \"" + table.name + "_pkey\"") ||
                       mentions(message_, "constraint \"" + unique_key + "_key\"") ||
                       mentions(message_, "relation \"" + table.name + '"');
    names_table_ |= named;
    return named;
  }

  std::vector<std::size_t> quoted_columns(const Table& table) const {
    std::vector<std::size_t> indexes;
    for (std::size_t i = 0; row_.columns.empty() && i < table.columns.size(); ++i) indexes.push_back(i);
    for (const std::string& name : row_.columns) {
      const auto column = std::ranges::find(table.columns, name, &Column::name);
      if (column == table.columns.end()) return {};
      indexes.push_back(static_cast<std::size_t>(column - table.columns.begin()));
    }
    return indexes;
  }

  // As the server would quote them; nothing if one is unknown.
  std::optional<std::string> values_text(const Table& table, std::span<const Value> values,
                                         const std::vector<std::size_t>& columns) {
    text_.clear();
    for (const std::size_t i : columns) {
      if (i >= values.size() || values[i].state == Value::State::kUnknown) return std::nullopt;
      if (i != columns.front()) text_.append(std::string_view(", "));
      if (values[i].state == Value::State::kNull) {
        text_.append(std::string_view("null"));
      } else {
        append_value_text(*table.columns[i].type, values[i], text_);
      }
    }
    return std::string(text_.text());
  }

  bool writes_row(const ChangeBatch& batch, const Change& change) {
    const Table& table = *change.table;
    const std::vector<std::size_t> columns = quoted_columns(table);
    if (columns.empty()) return false;
    const auto after = values_text(table, reader_.after(batch, change), columns);
    if (!after && change.op == Op::kInsert) writers_.complete = false;
    // A subscriber's table may have further columns.
    if (!after ||
        (row_.values != *after && !(row_.columns.empty() && row_.values.starts_with(*after + ", "))))
      return false;
    if (change.op == Op::kInsert || row_.columns.empty()) return true;
    // At wal_level=logical, an update that changes the key logs the old one.
    const auto before = values_text(table, reader_.before(batch, change), columns);
    return before ? before != after : columns != table.key;
  }

  QuotedRow row_;
  const std::string& message_;
  bool names_table_ = false, hints_at_table_ = false;
  RowWriters writers_;
  std::vector<FoundTransaction> elsewhere_;
  RowReader reader_;
  Buffer text_;
};

}  // namespace

void name_transaction(Verdict& verdict, const FoundTransaction& found) {
  verdict.message += fmt::format(", which was {} on {}", found.committed ? "committed" : "prepared",
                                 timestamp_text(found.time));
  verdict.lsn = found.end;
  verdict.has_rows = found.committed;
}

std::optional<FoundTransaction> transaction_ending_at(const Evidence& known, Lsn lsn) {
  return search_records(known, lsn, lsn + 1,
                        [](const RawRecord& raw, const Major& major) { return as_ending(raw, major, {}); });
}

std::optional<FoundTransaction> transaction_writing_at(const Evidence& known, Lsn lsn) {
  // No record begins there in another cluster's archive.
  const auto writer = search_records(known, lsn, lsn + 1, [](const RawRecord& raw, const Major& /*major*/) {
    return std::optional(FoundTransaction{raw.xid()});
  });
  if (!writer || writer->xid == Xid{}) return std::nullopt;
  return search_records(known, lsn, kMaxLsn, [&](const RawRecord& raw, const Major& major) {
    return as_ending(raw, major, writer->xid);
  });
}

std::optional<FoundTransaction> transaction_with_xid(const Evidence& known, Xid xid) {
  const Lineage lineage = known.archive.lineage(known.timeline);
  const Lsn start = known.archive.unbroken_since(lineage, Lsn{known.archive.end(lineage).value - 1});
  return search_records(known, start, kMaxLsn,
                        [&](const RawRecord& raw, const Major& major) { return as_ending(raw, major, xid); });
}

bool quotes_row(const LogEntry& error) { return quoted_row(error.detail).has_value(); }

RowWriters find_row_writers(const Evidence& known, const LogEntry& error) {
  RowSearch search(quoted_row(error.detail).value_or(QuotedRow{}), error.message);
  decode_changes(known.archive, {.source = known.source, .range = {.timeline = known.timeline}}, known.pool,
                 search);
  return search.result();
}

}  // namespace walsift
