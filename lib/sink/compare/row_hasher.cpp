#include "sink/compare/row_hasher.h"

#include "sink/export/first_images.h"

namespace walsift {
namespace {

std::uint64_t end_of_row(const ColumnData& data, std::size_t rows) {
  return rows == 0 ? 0 : load<std::uint64_t>(data.ends.data() + (rows - 1) * sizeof(std::uint64_t));
}

void copy_cells(const ColumnType& type, const ColumnData& from, std::span<const std::size_t> rows,
                ColumnData& to) {
  CellWalker values(from.values, type.width()), keys(from.keys, 0);
  const bool is_single = type.shape == Shape::kSingle;
  std::uint64_t next = 0;
  for (const std::size_t row : rows) {
    const std::uint64_t begin = is_single ? row : end_of_row(from, row);
    for (const std::uint64_t end = is_single ? row + 1 : end_of_row(from, row + 1); next < end; ++next) {
      const Bytes value = values.next(), key = type.shape == Shape::kMap ? keys.next() : Bytes{};
      if (next < begin) continue;
      if (type.shape == Shape::kMap) append_string(to.keys, as_text(key));
      if (type.nullable) to.nulls.append_raw(from.nulls.data()[next]);
      if (type.width() == 0) append_varint(to.values, value.size());
      to.values.append(value);
      ++to.elements;
    }
    if (!is_single) to.end_row();
  }
}

}  // namespace

ComparedLayout::ComparedLayout(Oid oid, const Layout& exported)
    : layout(exported), fields(exported.all_fields()), hashed(exported) {
  Destination to{.oid = oid, .layout = exported, .audience = Audience::kClickHouse};
  to.layout.marks_unknown = true;
  to.fields = to.layout.all_fields();
  destination = std::make_shared<const Destination>(std::move(to));
}

std::uint64_t HashedRows::number(Meta column, std::size_t row) const {
  const Buffer& values = block.columns[meta_index(of->layout, column)].values;
  return load<std::uint64_t>(values.data() + row * sizeof(std::uint64_t));
}

void HashedRows::set_number(Meta column, std::size_t row, std::uint64_t value) {
  store(block.columns[meta_index(of->layout, column)].values.data() + row * sizeof(value), value);
}

bool HashedRows::is_marker(std::size_t row) const {
  return block.columns[meta_index(of->layout, Meta::kIsDeleted)].values.data()[row] != 0;
}

bool HashedRows::has_unknown(std::size_t row) const {
  const ColumnData& names = block.columns[meta_index(of->layout, Meta::kUnknown)];
  return names.elements > 0 && end_of_row(names, row + 1) > end_of_row(names, row);
}

void HashedRows::append(const HashedRows& from, std::span<const std::size_t> rows) {
  of = from.of;
  const std::vector<Field>& fields = of->destination->fields;
  block.columns.resize(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i)
    copy_cells(fields[i].type, from.block.columns[i], rows, block.columns[i]);
  block.rows += rows.size();
  for (const std::size_t row : rows) {
    ids.push_back(from.ids[row]);
    hashes.push_back(from.hashes[row]);
  }
}

std::shared_ptr<const Plan> RowHasher::plan_of(const ChangeBatch& batch, const Table& table, Layouts& used) {
  const ComparedLayout* const layout = find_(table.root().oid);
  if (layout == nullptr) return nullptr;
  used[table.root().oid] = layout;
  std::shared_ptr<const Plan>& plan = plans_[table.oid];
  if (!plan || plan->table.get() != &table)
    plan = std::make_shared<const Plan>(shared_table(batch, table), layout->destination);
  return plan;
}

void RowHasher::add(const std::shared_ptr<const ChangeBatch>& batch) {
  PlannedRows planned;
  Layouts layouts;
  const Table* table = nullptr;
  std::shared_ptr<const Plan> plan;
  for (std::size_t i = 0; i < batch->changes.size(); ++i) {
    const Change& change = batch->changes[i];
    if (!change.has_after() && !change.has_before()) continue;
    if (std::exchange(table, change.table) != change.table) plan = plan_of(*batch, *table, layouts);
    if (plan) planned.add(plan, i, i + 1);
  }
  if (planned.runs.empty()) return;
  const auto work = [this, batch, planned, layouts](ChangeSlice& slice) {
    std::vector<HashedRows> results;
    for (ConvertedRows& rows : converter_.convert(*batch, planned, slice)) {
      const ComparedLayout& of = *layouts.at(rows.destination->oid);
      HashedRows& hashed = results.emplace_back(HashedRows{&of, std::move(rows.block)});
      hashed.ids = hash_rows(of.fields, hashed.block, of.hashed.identity);
      hashed.hashes = hash_rows(of.fields, hashed.block, of.hashed.content);
    }
    return results;
  };
  jobs_.submit(*batch, planned.runs.front().begin, planned.runs.back().end, work);
  while (jobs_.full() || jobs_.ready()) take_next();
}

void RowHasher::finish() {
  while (!jobs_.empty()) take_next();
}

void RowHasher::take_next() {
  for (const HashedRows& rows : jobs_.take()) take_(rows);
}

}  // namespace walsift
