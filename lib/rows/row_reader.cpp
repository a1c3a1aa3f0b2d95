#include "rows/row_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "redo/values/log_segment.h"

namespace walsift {
namespace {

constexpr std::size_t kLargestKeptScratch = 2 << 20;

// A tuple that ends before the column is older than it.
Value absent_value(const Column& column, bool is_in_tuple) {
  return is_in_tuple ? Value{} : column.missing.value();
}

[[noreturn, gnu::noinline]] void throw_misfit(const Change& change) {
  throw Error(fmt::format("at {}", change.lsn.text()),
              fmt::format("a row does not fit the definition of {}", change.table->qualified_name()),
              "Use a snapshot with unbroken WAL between it and the range.");
}

}  // namespace

void RowReader::Image::clear() {
  large_values.clear();
  if (scratch.size() > kLargestKeptScratch) [[unlikely]] {
    scratch = Arena();
  }
  scratch.clear();
}

[[gnu::noinline]] Value RowReader::read_large(const ChangeBatch& batch, const Change& change, Bytes datum,
                                              Image& image, std::span<const LargeValue> known) {
  const ToastPointer pointer = parse_toast_pointer(datum);
  for (const ToastValue& value :
       std::span(batch.toast_values).subspan(change.first_toast, change.toast_count)) {
    if (value.id != pointer.value || value.relation != pointer.toast_relation) continue;
    if (const auto same = std::ranges::find(known, &value, &LargeValue::source); same != known.end())
      return {Value::State::kStored, same->bytes};
    const Bytes stored = value.logged ? value.logged->read(image.scratch) : value.stored;
    image.large_values.push_back(
        {&value, pointer.compressed() ? inflate_value(stored, image.scratch) : stored});
    return {Value::State::kStored, image.large_values.back().bytes};
  }
  return {Value::State::kUnknown, datum};
}

[[gnu::flatten]] std::span<const Value> RowReader::read(const ChangeBatch& batch, const Change& change,
                                                        Bytes bytes, Image& image,
                                                        std::span<const LargeValue> known) {
  const Table& table = *change.table;
  image.clear();
  if (bytes.empty()) {
    image.values.assign(table.columns.size(), {Value::State::kUnknown, {}});
    return image.values;
  }
  image.values.resize(table.columns.size());
  const Tuple tuple(bytes);
  const std::size_t stored = tuple.column_count();
  if (stored > table.slots.size()) throw_misfit(change);

  ValueWalker walker(tuple.values());
  const auto read_next = [&](Storage storage, Value& value) {
    const Bytes datum = walker.next(storage);
    if (storage.length == -1 && is_toast_pointer(datum)) [[unlikely]] {
      value = read_large(batch, change, datum, image, known);
      return;
    }
    value.state = Value::State::kStored;
    value.bytes = storage.length == -1 ? varlena_payload(datum, image.scratch) : datum;
  };
  if (!tuple.has_nulls() && stored == table.slots.size() && stored == table.columns.size()) {
    Value* value = image.values.data();
    for (const Table::Slot& slot : table.slots) read_next(slot.storage, *value++);
  } else {
    for (std::size_t i = 0; i < table.slots.size(); ++i) {
      const Table::Slot& slot = table.slots[i];
      const bool present = i < stored && !tuple.is_null(i);
      const auto column = static_cast<std::size_t>(slot.column);
      if (slot.column < 0) {
        if (present) walker.next(slot.storage);
      } else if (present) {
        read_next(slot.storage, image.values[column]);
      } else {
        image.values[column] = absent_value(table.columns[column], i < stored);
      }
    }
  }
  if (!walker.at_end()) throw_misfit(change);
  return image.values;
}

}  // namespace walsift
