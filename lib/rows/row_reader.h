// The values of a change's rows.
#pragma once

#include <span>
#include <vector>

#include "rows/change.h"

namespace walsift {

// Splits the tuples of changes into values, one for each of the table's columns. Use one per thread.
class RowReader {
 public:
  // Each result lives until the next call for the same image, and no longer than the batch.
  std::span<const Value> before(const ChangeBatch& batch, const Change& change) {
    return read(batch, change, change.before, before_);
  }
  std::span<const Value> after(const ChangeBatch& batch, const Change& change) {
    return read(batch, change, change.after, after_);
  }
  // For a change whose `before` was just read. A large value that stays is not read and inflated again, so
  // the result also ends with that of `before`.
  std::span<const Value> after_sharing(const ChangeBatch& batch, const Change& change) {
    return read(batch, change, change.after, after_, before_.large_values);
  }

 private:
  struct LargeValue {
    const ToastValue* source;
    Bytes bytes;
  };
  struct Image {
    std::vector<Value> values;
    std::vector<LargeValue> large_values;
    Arena scratch;

    void clear();
  };

  static std::span<const Value> read(const ChangeBatch& batch, const Change& change, Bytes bytes,
                                     Image& image, std::span<const LargeValue> known = {});
  static Value read_large(const ChangeBatch& batch, const Change& change, Bytes datum, Image& image,
                          std::span<const LargeValue> known);

  Image before_, after_;
};

}  // namespace walsift
