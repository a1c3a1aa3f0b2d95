// The one row of a sequence, in its page and in the WAL.
#pragma once

#include <optional>

#include "pg/record/record.h"

namespace walsift {

// FormData_pg_sequence_data:  | last_value : 8 | log_cnt : 8 | is_called : 1
struct SequenceState {
  std::int64_t last_value = 0;
  bool is_called = false;  // if not, `last_value` is still to be handed out
};

// Nothing unless it is a sequence's page.
std::optional<SequenceState> parse_sequence_page(Bytes page);
// What a Sequence record or a page image makes of the first block of its file. Nothing for other records.
std::optional<SequenceState> logged_sequence(const Record& record);

}  // namespace walsift
