#pragma once

#include <string>

#include "dump/record_range.h"
#include "dump/relation_names.h"

namespace walsift {

// For the --catalog of commands that work on records. Warns if some files must go without their names.
RelationNames read_relation_names(const std::string& snapshot_path, const Archive& archive,
                                  const RangeOptions& range, ThreadPool& pool);

}  // namespace walsift
