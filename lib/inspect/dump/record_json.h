// Records as JSON.
#pragma once

#include "base/buffer.h"
#include "inspect/dump/record_types.h"

namespace walsift {

class RelationNames;

// Prints each record as one line of JSON. Each thread needs its own.
class RecordJsonPrinter {
 public:
  RecordJsonPrinter(const RecordTypes& types, const RelationNames* names) : types_(types), names_(names) {}

  void print(const Record& record, Buffer& out);

 private:
  void add_file(RelFile file, Lsn lsn);
  void add_block(const BlockRef& block, Lsn lsn);

  const RecordTypes& types_;
  const RelationNames* names_;
  Fields frame_, fields_;
};

}  // namespace walsift
