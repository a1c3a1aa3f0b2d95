// How the majors' records differ.
#pragma once

#include <cstdint>

#include "pg/version/major.h"

namespace walsift {

// What differs between majors in the records that this stage parses.
struct RecordLayout {
  int major;
  std::uint8_t dropped_stat_size;  // 0 where transactions log no dropped statistics
  bool checkpoint_has_wal_level;   // the end-of-recovery record has it then, too
  bool inplace_has_invalidations;
  bool database_drop_has_list;
  bool database_has_wal_log;     // which also moves the op code of a drop
  bool switches_logical_wal;     // at wal_level=replica; a checkpoint says whether it is on
  bool wide_multixact_offsets;   // 64 bits
  bool pruning_sets_visibility;  // its flags then have 16 bits, and no reason leads them
  bool repacks_concurrently;     // so inserts into a transient file may be a copy of the same rows
};

const RecordLayout& record_layout(const Major& major);

}  // namespace walsift
