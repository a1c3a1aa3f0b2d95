#include "sink/columnar/converter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/option_names.h"
#include "pg/time.h"
#include "rows/change_walker.h"
#include "rows/filter/filtered_reader.h"
#include "rows/slice_jobs.h"

namespace walsift {
namespace {

bool is_initial_load(const Change& change) { return change.commit.xid == Xid{}; }

// Since 1970. A forged time may wrap around.
std::int64_t unix_micros(Timestamp time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time) + kUnixMicrosAtEpoch);
}

std::string place_of(const Change& change) {
  return fmt::format("{} at {}", change.table->qualified_name(),
                     is_initial_load(change) ? "the base backup" : change.lsn.text());
}

// A length and a name: those of the ops that rows have are all of six letters.
using OpCell = std::array<char, 7>;

auto op_cells() {
  std::array<OpCell, static_cast<std::size_t>(Op::kReload) + 1> cells{};
  for (const Op op : {Op::kInsert, Op::kUpdate, Op::kDelete, Op::kReload}) {
    auto& cell = cells[static_cast<std::size_t>(op)];
    cell[0] = static_cast<char>(op_name(op).copy(&cell[1], cell.size() - 1));
  }
  return cells;
}

// Where deleted rows show, it is the op of a marker that is not to.
constexpr OpCell kMarkerCell = {6, 'm', 'a', 'r', 'k', 'e', 'r'};

// Fills the block of one destination.
class BlockBuilder {
 public:
  BlockBuilder(std::shared_ptr<const Destination> destination, std::size_t expected_rows,
               Timestamp loaded_as_of)
      : layout_(&destination->layout),
        blanks_markers_(destination->audience == Audience::kClickHouse &&
                        layout_->design.mode == Mode::kCurrent),
        keeps_deleted_(layout_->design.mode == Mode::kKeepDeleted),
        load_time_(destination->audience == Audience::kClickHouse ? unix_micros(loaded_as_of) : 0) {
    result_.block.columns.resize(destination->fields.size());
    result_.inexact.resize(layout_->columns.size());
    for (std::size_t i = 0; i < layout_->columns.size(); ++i) {
      reserve(destination->fields[i].type, expected_rows, result_.block.columns[i]);
    }
    meta_ = &result_.block.columns[layout_->columns.size()];
    result_.destination = std::move(destination);
    rows_.reserve(expected_rows);
    meta(Meta::kExact).ends.prepare(expected_rows * sizeof(std::uint64_t));
  }

  void add(const Plan& plan, const Change& change, const FilteredRow& row) {
    if (rows_.empty()) result_.first_commit = change.commit.lsn;
    result_.last_commit = change.commit.lsn;
    const std::uint64_t seq = row_sequence(change);
    const bool deletes = row.op == Op::kDelete;
    result_.has_later_versions |= deletes || row.op == Op::kUpdate;
    if (deletes && plan.undoes) return add_row(plan, change, row.before, {seq, Op::kDelete, keeps_deleted_});
    if (deletes ? frees_address() : row.op == Op::kUpdate && leaves_old_identity(plan, change, row))
      add_row(plan, change, row.before, {seq - 1, Op::kDelete, keeps_deleted_});
    add_row(plan, change, deletes ? row.before : row.after, {seq, row.op});
  }

  // Of the streams that can be large.
  std::size_t size() const { return size_; }

  ConvertedRows take() {
    add_meta_columns();
    result_.block.rows = rows_.size();
    return std::move(result_);
  }

 private:
  struct Version {
    std::uint64_t seq;
    Op op;
    bool is_hidden = false;
  };
  // What its meta columns hold.
  struct Row {
    Version version;
    Lsn commit;
    std::int64_t commit_time;
    std::uint64_t address;
    Xid xid;
    Oid relation;
  };

  static void reserve(const ColumnType& type, std::size_t rows, ColumnData& data) {
    constexpr std::size_t kShortString = 16;
    if (type.shape != Shape::kSingle) {
      data.ends.prepare(rows * sizeof(std::uint64_t));
      return;
    }
    if (type.nullable) data.nulls.prepare(rows);
    data.values.prepare(rows * (type.width() != 0 ? type.width() : kShortString) + 32);
  }

  std::int64_t commit_time(const Change& change) const {
    return is_initial_load(change) ? load_time_ : unix_micros(change.commit.time);
  }

  ColumnData& meta(Meta column) { return meta_[static_cast<std::size_t>(column)]; }

  // The next row at its address would replace a deleted one, so that gets one which no page has.
  bool frees_address() const { return keeps_deleted_ && layout_->key.empty(); }

  std::uint64_t address_of(const Change& change, Version version) const {
    if (version.op != Op::kDelete) return change.new_tid.packed();
    if (!frees_address() || version.is_hidden) return change.old_tid.packed();
    return std::uint64_t{1} << 63 | change.lsn.value;
  }

  // An old key that is not known counts as changed, so that writing its tombstone reports it.
  bool leaves_old_identity(const Plan& plan, const Change& change, const FilteredRow& row) const {
    if (layout_->key.empty() && change.old_tid != change.new_tid) return true;
    return std::ranges::any_of(plan.telling, [&](std::size_t column) {
      const Value &before = row.before[column], &after = row.after[column];
      return before.state != after.state || as_text(before.bytes) != as_text(after.bytes);
    });
  }

  void add_row(const Plan& plan, const Change& change, std::span<const Value> image, Version version) {
    ColumnData* const columns = result_.block.columns.data();
    const std::span sources(plan.sources);
    const bool is_marker = blanks_markers_ && version.op == Op::kDelete;
    if (is_marker && !result_.first_marker) result_.first_marker = change.commit.time;
    std::size_t size = 0;
    ColumnData* column = columns;
    for (const Plan::Source& source : sources) {
      const Value& value = image[source.column];
      const auto index = [&] { return static_cast<std::size_t>(column - columns); };
      if (is_marker && !source.is_identity) [[unlikely]] {
        source.writer.append_blank(commit_time(change), *column);
      } else if (value.state == Value::State::kUnknown) [[unlikely]] {
        add_unknown(plan, change, index(), nullptr);
      } else {
        try {
          if (!source.writer.append(value, *column)) add_exact(plan, index(), value, is_marker);
        } catch (const UnprintableValue& error) {
          add_unknown(plan, change, index(), &error);
        }
      }
      size += column->values.size() + column->ends.size();
      ++column;
    }
    meta(Meta::kExact).end_row();
    if (layout_->marks_unknown) meta(Meta::kUnknown).end_row();
    rows_.emplace_back(version, change.commit.lsn, commit_time(change), address_of(change, version),
                       change.commit.xid, change.table->oid);
    size_ = size + meta(Meta::kExact).values.size() + meta(Meta::kExact).keys.size();
  }

  // A function that stores a column's next cell, with room made for all rows.
  template <class Cell>
  auto cells_of(Meta column) {
    return [to = meta(column).values.extend(sizeof(Cell) * rows_.size())](const Cell& cell) mutable {
      std::memcpy(std::exchange(to, to + sizeof(Cell)), &cell, sizeof(Cell));
    };
  }

  void add_meta_columns() {
    static const auto kOpCells = op_cells();
    auto lsn = cells_of<Lsn>(Meta::kLsn);
    auto seq = cells_of<std::uint64_t>(Meta::kSeq);
    auto xid = cells_of<Xid>(Meta::kXid);
    auto time = cells_of<std::int64_t>(Meta::kCommitTime);
    auto op = cells_of<OpCell>(Meta::kOp);
    auto is_deleted = cells_of<bool>(Meta::kIsDeleted);
    auto rel = cells_of<Oid>(Meta::kRel);
    auto tid = cells_of<std::uint64_t>(Meta::kTid);
    for (const Row& row : rows_) {
      lsn(row.commit);
      seq(row.version.seq);
      xid(row.xid);
      time(row.commit_time);
      op(row.version.is_hidden ? kMarkerCell : kOpCells[static_cast<std::size_t>(row.version.op)]);
      is_deleted(row.version.op == Op::kDelete);
      rel(row.relation);
      tid(row.address);
    }
  }

  [[gnu::cold]] void add_exact(const Plan& plan, std::size_t index, const Value& value, bool is_marker) {
    const Field& field = layout_->columns[index];
    Buffer text;
    plan.sources[index].writer.append_exact_text(value, text);
    const bool may_merge =
        result_.stand_ins.contains(field.number) || !plan.sources[index].writer.stays_distinct(value);
    // No row is NULL any more by the time that the column becomes a key.
    if (may_merge && value.state != Value::State::kNull) result_.stand_ins.insert(field.number);
    if (is_marker) return;
    ColumnData& exact = meta(Meta::kExact);
    append_string(exact.keys, field.name);
    append_string(exact.values, text.text());
    ++exact.elements;
    ++result_.inexact[index];
  }

  [[gnu::cold]] void add_unknown(const Plan& plan, const Change& change, std::size_t index,
                                 const Error* unprintable) {
    const Field& field = layout_->columns[index];
    const bool is_key = layout_->is_identity(field);
    if (is_key || !layout_->marks_unknown) {
      const std::string reason =
          unprintable != nullptr ? unprintable->cause() : "it was written before the available WAL";
      const std::string remedy =
          unprintable != nullptr ? unprintable->remedy() : worded("Add <base-backup> or earlier segments.");
      throw TransactionError(
          change.commit.lsn,
          Error(place_of(change), fmt::format("the value of {} is unknown: {}", field.name, reason),
                is_key
                    ? remedy
                    : remedy +
                          worded(" With <on-unknown>=mark, the export names it in _unknown and goes on.")));
    }
    plan.sources[index].writer.append_filler(result_.block.columns[index]);
    append_string(meta(Meta::kUnknown).values, field.name);
    ++meta(Meta::kUnknown).elements;
    ++result_.unknown;
  }

  const Layout* layout_;
  bool blanks_markers_, keeps_deleted_;
  std::int64_t load_time_;
  ConvertedRows result_;
  ColumnData* meta_;
  std::vector<Row> rows_;
  std::size_t size_ = 0;
};

// One destination's part of a slice.
struct Share {
  std::size_t rows = 0;
  std::optional<BlockBuilder> builder;

  BlockBuilder& start(const Plan& plan, const ChangeBatch& batch, std::size_t max_size) {
    if (builder) return *builder;
    std::size_t row_size = 0;
    for (const Field& field : plan.destination->fields)
      row_size += std::max<std::size_t>(field.type.width(), 1);
    return builder.emplace(plan.destination, std::min(rows, max_size / row_size + 1), batch.loaded_as_of);
  }
};

// Returns by how much the block has grown.
std::size_t add_change(FilteredReader& reader, const ChangeBatch& batch, const Change& change,
                       const Plan& plan, BlockBuilder& builder) {
  const std::size_t before = builder.size();
  try {
    if (const FilteredRow* row = reader.read(batch, change)) builder.add(plan, change, *row);
  } catch (Error& error) {
    error.locate(place_of(change));
    throw;
  }
  return builder.size() - before;
}

}  // namespace

std::uint64_t row_sequence(const Change& change) {
  if (is_initial_load(change)) return change.new_tid.packed();
  constexpr std::uint64_t kOrigin = std::uint64_t{1} << 46;
  return ((kOrigin - (change.commit.lsn - change.lsn)) << 16) + 2 * std::uint64_t{change.index} + 1;
}

std::size_t source_column(const Table& table, const Field& field) {
  const Table& root = table.root();
  const auto in_root = std::ranges::find(root.columns, field.number, &Column::number);
  const auto found = in_root == root.columns.end()
                         ? table.columns.end()
                         : std::ranges::find(table.columns, in_root->name, &Column::name);
  if (found == table.columns.end()) {
    throw Error(fmt::format("{} lacks the column {} of {}", table.qualified_name(), field.name,
                            root.qualified_name()));
  }
  return static_cast<std::size_t>(found - table.columns.begin());
}

Plan::Plan(std::shared_ptr<const Table> source, std::shared_ptr<const Destination> to)
    : table(std::move(source)), destination(std::move(to)) {
  for (const Field& field : destination->layout.columns) {
    const std::size_t column = source_column(*table, field);
    const Layout& layout = destination->layout;
    sources.push_back({column, CellWriter(*table->columns[column].type, field, destination->audience),
                       layout.is_identity(field)});
    if (layout.design.mode == Mode::kHistory ? layout.is_key(field) : layout.is_identity(field))
      telling.push_back(column);
  }
}

// Few tables take turns in most batches, and copying a plan's pointer for each turn is slow between threads.
void PlannedRows::start_run(const std::shared_ptr<const Plan>& plan, std::size_t index) {
  constexpr std::size_t kPlansSearched = 16;
  const auto recent = plans.end() - static_cast<std::ptrdiff_t>(std::min(plans.size(), kPlansSearched));
  const auto number = static_cast<std::uint32_t>(std::find(recent, plans.end(), plan) - plans.begin());
  if (number == plans.size()) plans.push_back(plan);
  runs.push_back({number, static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(index)});
}

Converter::Converter(TableFilter filter) : filter_(std::move(filter)) {}
Converter::~Converter() = default;

std::vector<ConvertedRows> Converter::convert(const ChangeBatch& batch, const PlannedRows& rows,
                                              ChangeSlice& slice) {
  using Run = PlannedRows::Run;
  const std::span runs(std::ranges::upper_bound(rows.runs, slice.begin, {}, &Run::end),
                       std::ranges::lower_bound(rows.runs, slice.end, {}, &Run::begin));
  const auto changes_of = [&](const Run& run) {
    return std::pair(std::max<std::size_t>(run.begin, slice.begin),
                     std::min<std::size_t>(run.end, slice.end));
  };
  std::unordered_map<const Destination*, Share> shares;
  std::vector<Share*> share_of(rows.plans.size());
  for (const Run& run : runs) {
    if (share_of[run.plan] == nullptr) share_of[run.plan] = &shares[rows.plans[run.plan]->destination.get()];
    share_of[run.plan]->rows += changes_of(run).second - changes_of(run).first;
  }

  std::unique_ptr<FilteredReader> reader = readers_.take();
  if (!reader) reader = std::make_unique<FilteredReader>(filter_);
  ChangeWalker changes(batch);
  std::size_t size = 0;
  for (const Run& run : runs) {
    const auto [begin, end] = changes_of(run);
    if (begin >= end) break;
    const Plan& plan = *rows.plans[run.plan];
    BlockBuilder& builder = share_of[run.plan]->start(plan, batch, slice.max_size);
    for (std::size_t i = begin; i < end; ++i) {
      size += add_change(*reader, batch, changes.at(i), plan, builder);
      if (slice.ends_at(i, size)) break;
    }
  }
  std::vector<ConvertedRows> results;
  results.reserve(shares.size());
  for (auto& [destination, share] : shares) {
    if (share.builder) results.push_back(share.builder->take());
  }
  readers_.give(std::move(reader));
  return results;
}

}  // namespace walsift
