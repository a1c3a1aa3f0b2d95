#include "sink/text/script/fold.h"

#include <fmt/core.h>

#include <algorithm>

#include "sink/text/ddl_text.h"

namespace walsift {
namespace {

struct FoldedHeader {
  std::uint64_t lsn;
  std::int16_t interrupted;
  bool existed, exists;
};

std::vector<std::int16_t> numbers_of(const Table& table, std::span<const std::size_t> columns) {
  std::vector<std::int16_t> numbers;
  numbers.reserve(columns.size());
  for (const std::size_t i : columns) numbers.push_back(table.columns[i].number);
  return numbers;
}

template <class T>
bool holds(const std::vector<T>& items, T item) {
  return std::ranges::find(items, item) != items.end();
}

std::uint64_t mix_cell(std::uint64_t hash, const Cell& cell) {
  return hash * 0x9E3779B97F4A7C15 + std::hash<std::string>{}(cell.stored());
}

void put_cell(Buffer& out, const Cell& cell) {
  out.append_raw(static_cast<std::uint32_t>(cell.stored().size()));
  out.append(cell.stored());
}

template <class T>
T take_raw(Bytes& rest) {
  const T value = load<T>(rest.data());
  rest = rest.subspan(sizeof(T));
  return value;
}

void take_cell(Bytes& rest, Cell& cell) {
  const auto size = take_raw<std::uint32_t>(rest);
  cell.assign_stored(as_text(rest.first(size)));
  rest = rest.subspan(size);
}

}  // namespace

bool FoldedTable::is_key(std::size_t i) const { return holds(key_, column(i).number); }

void FoldedTable::adopt(const Table& table, std::span<const std::size_t> chosen_columns) {
  if (!rows_.empty()) refuse_new_types(table);
  note_defaults(table, false);
  const bool had_key = has_key();
  if (rows_.empty()) key_ = numbers_of(table, table.key);
  if (key_ != numbers_of(table, table.key)) key_.clear();

  const Table earlier = std::exchange(table_, table);
  const std::vector<std::size_t> earlier_columns = std::exchange(columns_, {});
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const bool is_written = !table.columns[i].generated && std::ranges::binary_search(chosen_columns, i);
    if (is_written || holds(key_, table.columns[i].number)) columns_.push_back(i);
  }
  if (had_key != has_key() || numbers_of(earlier, earlier_columns) != numbers_of(table_, columns_))
    reshape(earlier, earlier_columns);
}

// Names do not matter here: the script takes the last ones.
void FoldedTable::refuse_new_types(const Table& table) const {
  Table earlier{.schema = table.schema, .name = table.name};
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const auto kept = std::ranges::find(table.columns, column(i).number, &Column::number);
    if (kept != table.columns.end()) earlier.columns.push_back({kept->name, kept->number, column(i).type});
  }
  if (keeps_names_and_types(earlier, table)) return;
  throw Error(
      fmt::format("a column of {} has another type or other labels than in the changes before, and no "
                  "one script suits both",
                  table.qualified_name()),
      "Split the range at the schema change, which `walsift txns --op ddl` shows.");
}

void FoldedTable::note_defaults(const Table& table, bool is_rewritten) {
  for (const Column& each : table.columns) {
    if (rows_.empty() || is_rewritten) {
      defaults_[each.number] = Cell();
    } else if (!defaults_.contains(each.number)) {
      defaults_[each.number] = Cell(*each.type, each.missing.value(), bytes_);
    }
  }
}

void FoldedTable::reshape(const Table& earlier, const std::vector<std::size_t>& earlier_columns) {
  const std::vector<std::int16_t> numbers = numbers_of(earlier, earlier_columns);
  std::unordered_map<std::size_t, std::uint64_t> addresses;
  for (const auto& [address, place] : by_address_) addresses[place.row] = address;
  by_address_.clear();
  by_identity_.clear();
  FoldedRow row;
  for (std::size_t index = 0; index < rows_.size(); ++index) {
    read(index, row);
    const std::vector<FoldedRow::Field> fields = std::exchange(row.fields, {});
    for (const std::int16_t number : numbers_of(table_, columns_)) {
      const auto known = static_cast<std::size_t>(std::ranges::find(numbers, number) - numbers.begin());
      row.fields.push_back(known < fields.size() ? fields[known]
                                                 : FoldedRow::Field{!row.existed, {}, defaults_.at(number)});
    }
    write(index, row);
    const std::optional<std::uint64_t> identity = identity_of(row);
    if (!identity) continue;
    if (addresses.contains(index)) {
      by_address_[addresses[index]] = {index, *identity};
    } else {
      settle({index, *identity});
    }
  }
}

std::size_t FoldedTable::add(const Step& step) {
  enter_transaction(step.change.commit.lsn);
  has_updates_ |= step.has_before && step.has_after;
  if (step.has_before) read_image(step.before, before_);
  if (step.has_after) read_image(step.after, after_);
  const std::optional<std::size_t> known = step.has_before ? take_row(step.change) : std::nullopt;
  const std::size_t index = known.value_or(rows_.size());
  if (!known) begin_row(step);
  apply(step);
  write(index, row_);
  if (const std::optional<std::uint64_t> identity = identity_of(row_)) {
    if (has_key() && !table_.key_deferrable) {
      settle({index, *identity});
    } else {
      const auto [entry, is_new] = by_address_.try_emplace(step.change.new_tid.packed(), index, *identity);
      if (!is_new) settle(std::exchange(entry->second, {index, *identity}));
    }
  }
  return index;
}

void FoldedTable::read_image(std::span<const Value> values, std::vector<Cell>& cells) {
  cells.resize(columns_.size());
  for (std::size_t i = 0; i < cells.size(); ++i)
    cells[i].assign(*column(i).type, values[columns_[i]], bytes_);
}

// Loads the row that `before_` continues, which then no longer counts as being where it was.
std::optional<std::size_t> FoldedTable::take_row(const Change& change) {
  if (const auto own = by_address_.find(change.old_tid.packed());
      own != by_address_.end() && load_if_same(own->second.row)) {
    return by_address_.extract(own).mapped().row;
  }
  std::uint64_t identity = 0;
  for (std::size_t i = 0; i < before_.size(); ++i) {
    if (identifies(i)) identity = mix_cell(identity, before_[i]);
  }
  const auto found = by_identity_.find(identity);
  if (found == by_identity_.end() || !load_if_same(found->second)) return std::nullopt;
  return by_identity_.extract(found).mapped();
}

bool FoldedTable::load_if_same(std::size_t index) {
  read(index, row_);
  for (std::size_t i = 0; i < before_.size(); ++i) {
    if (identifies(i) && row_.fields[i].last != before_[i]) return false;
  }
  return true;
}

void FoldedTable::begin_row(const Step& step) {
  rows_.emplace_back();
  row_.existed = step.has_before;
  row_.interrupted = 0;
  row_.fields.resize(columns_.size());
  for (FoldedRow::Field& field : row_.fields) field.touched = false;
}

void FoldedTable::apply(const Step& step) {
  row_.exists = step.has_after;
  row_.lsn = step.change.lsn;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    FoldedRow::Field& field = row_.fields[i];
    if (!step.has_before) {
      field = {true, {}, after_[i]};
      continue;
    }
    const bool sets = step.has_after && before_[i] != after_[i] &&
                      (identifies(i) || std::ranges::binary_search(step.set_columns, columns_[i]));
    if (field.touched && (sets || !step.has_after) && field.last != before_[i])
      row_.interrupted = column(i).number;
    if (!field.touched) (sets ? field.first : field.last) = before_[i];
    if (sets) field.last = after_[i];
    field.touched |= sets;
  }
}

void FoldedTable::continue_row(std::size_t index, const FoldedTable& other, std::size_t other_index) {
  other.read(other_index, row_);
  if (row_.interrupted == 0) return;
  const auto there = std::ranges::find(other.table_.columns, row_.interrupted, &Column::number);
  if (there == other.table_.columns.end()) return;
  const auto here = std::ranges::find(table_.columns, there->name, &Column::name);
  if (here == table_.columns.end()) return;
  read(index, row_);
  row_.interrupted = here->number;
  write(index, row_);
}

void FoldedTable::watch(const Change& change, std::span<const Value> before, std::span<const Value> after) {
  enter_transaction(change.commit.lsn);
  const Table& version = *change.table;
  const auto old_key = hash_of(version, before, true), new_key = hash_of(version, after, true);
  if (old_key == new_key || (change.has_before() && !old_key)) return;
  if (const auto left = old_key ? by_identity_.find(*old_key) : by_identity_.end();
      left != by_identity_.end() && !is_replaced(left->second)) {
    if (const auto whole = hash_of(version, before, false)) departed_[left->second] = *whole;
  }
  const auto taken = new_key ? by_identity_.find(*new_key) : by_identity_.end();
  if (taken == by_identity_.end()) return;
  const auto departure = departed_.find(taken->second);
  if (departure != departed_.end() && departure->second == hash_of(version, after, false)) {
    departed_.erase(departure);
    replaced_.erase(taken->second);
  } else {
    replaced_.insert(taken->second);
  }
}

// Of the key, which gives the row's identity, or of all other columns. Nothing if a value is not known.
std::optional<std::uint64_t> FoldedTable::hash_of(const Table& version, std::span<const Value> values,
                                                  bool of_key) {
  if (values.empty()) return std::nullopt;
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (holds(key_, version.columns[i].number) != of_key) continue;
    const Cell cell(*version.columns[i].type, values[i], bytes_);
    if (!cell.is_comparable()) return std::nullopt;
    hash = mix_cell(hash, cell);
  }
  return hash;
}

std::optional<std::uint64_t> FoldedTable::identity_of(const FoldedRow& row) const {
  if (!row.exists) return std::nullopt;
  std::uint64_t identity = 0;
  for (std::size_t i = 0; i < row.fields.size(); ++i) {
    if (!identifies(i)) continue;
    if (!row.fields[i].last.is_comparable()) return std::nullopt;
    identity = mix_cell(identity, row.fields[i].last);
  }
  return identity;
}

// If another row has the key, a change that was not chosen has taken that one away.
void FoldedTable::settle(Place place) {
  if (has_key()) by_identity_.erase(place.identity);
  by_identity_.emplace(place.identity, place.row);
}

void FoldedTable::enter_transaction(Lsn commit) {
  if (std::exchange(commit_, commit) == commit) return;
  for (const auto& [address, place] : std::exchange(by_address_, {})) settle(place);
}

void FoldedTable::clear() {
  for (const SpillFile::Extent extent : std::exchange(rows_, {})) spill_.release(extent);
  by_identity_ = decltype(by_identity_)();
  by_address_ = decltype(by_address_)();
  departed_.clear();
  replaced_.clear();
}

void FoldedTable::write(std::size_t index, const FoldedRow& row) {
  bytes_.clear();
  bytes_.append_raw(FoldedHeader{row.lsn.value, row.interrupted, row.existed, row.exists});
  for (const FoldedRow::Field& field : row.fields) {
    bytes_.append_raw(field.touched);
    if (field.touched) put_cell(bytes_, field.first);
    put_cell(bytes_, field.last);
  }
  if (bytes_.size() > UINT32_MAX) throw Error("a row is too large for a script");
  spill_.release(rows_[index]);
  rows_[index] = spill_.write(bytes_.bytes());
}

void FoldedTable::read(std::size_t index, FoldedRow& row) const {
  spill_.read(rows_[index], bytes_);
  Bytes rest = bytes_.bytes();
  const auto header = take_raw<FoldedHeader>(rest);
  row.lsn = Lsn{header.lsn};
  row.interrupted = header.interrupted;
  row.existed = header.existed;
  row.exists = header.exists;
  std::size_t count = 0;
  for (; !rest.empty(); ++count) {
    if (count == row.fields.size()) row.fields.emplace_back();
    FoldedRow::Field& field = row.fields[count];
    field.touched = take_raw<bool>(rest);
    if (field.touched) take_cell(rest, field.first);
    take_cell(rest, field.last);
  }
  row.fields.resize(count);
}

}  // namespace walsift
