#pragma once

#include "base/buffer.h"
#include "dump/record_types.h"

namespace walsift {

// Prints each record as one line of JSON. Each thread needs its own.
class JsonPrinter {
 public:
  explicit JsonPrinter(const RecordTypes& types) : types_(types) {}

  void print(const Record& record, Buffer& out);

 private:
  void add_block(const BlockRef& block);

  const RecordTypes& types_;
  Fields frame_, fields_;
};

// The fields as `"name":value` between commas, without braces.
void print_json_members(const Fields& fields, Buffer& out);

}  // namespace walsift
