#include "rows/row_reader.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {
namespace {

Value toasted_value(const ChangeBatch& batch, const Change& change, Bytes datum, Arena& scratch) {
  const ToastPointer pointer = parse_toast_pointer(datum);
  for (const ToastValue& value :
       std::span(batch.toast_values).subspan(change.first_toast, change.toast_count)) {
    if (value.id == pointer.value && value.relation == pointer.toast_relation) {
      return {Value::State::kStored,
              pointer.compressed() ? inflate_value(value.stored, scratch) : value.stored};
    }
  }
  return {Value::State::kUnknown, datum};
}

[[noreturn]] void throw_misfit(const Change& change) {
  throw Error(fmt::format("at {}", change.lsn.text()),
              fmt::format("a row does not fit the definition of {}", change.table->qualified_name()),
              "Use a snapshot with unbroken WAL between it and the range.");
}

}  // namespace

std::span<const Value> RowReader::read(const ChangeBatch& batch, const Change& change, Bytes bytes,
                                       Image& image) {
  const Table& table = *change.table;
  if (bytes.empty()) {
    image.values.assign(table.columns.size(), {Value::State::kUnknown, {}});
    return image.values;
  }
  image.values.resize(table.columns.size());
  image.scratch.clear();
  const Tuple tuple(bytes);
  const std::size_t stored = tuple.column_count();
  if (stored > table.slots.size()) throw_misfit(change);

  ValueWalker walker(tuple.values());
  for (std::size_t i = 0; i < table.slots.size(); ++i) {
    const Table::Slot& slot = table.slots[i];
    const bool present = i < stored && !tuple.is_null(i);
    const Bytes datum = present ? walker.next(slot.storage) : Bytes{};
    if (slot.column < 0) continue;
    const auto column = static_cast<std::size_t>(slot.column);
    Value& value = image.values[column];
    if (!present) {
      value = i < stored ? Value{} : table.columns[column].missing.value();
    } else if (slot.storage.length != -1) {
      value = {Value::State::kStored, datum};
    } else if (is_toast_pointer(datum)) {
      value = toasted_value(batch, change, datum, image.scratch);
    } else {
      value = {Value::State::kStored, varlena_payload(datum, image.scratch)};
    }
  }
  if (!walker.at_end()) throw_misfit(change);
  return image.values;
}

}  // namespace walsift
