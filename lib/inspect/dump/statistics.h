// pg_waldump's table of statistics.
#pragma once

#include <array>
#include <vector>

#include "base/buffer.h"
#include "inspect/common/volume.h"
#include "pg/record/rmgr_names.h"

namespace walsift {

// Counts and sizes by resource manager and record type.
class Statistics {
 public:
  enum class Detail : std::uint8_t { kRmgr, kRecordType };

  void add(RawRecord record, const Volume& volume) {
    const auto id = static_cast<std::size_t>(record.rmgr());
    if (id >= by_rmgr_.size()) [[unlikely]] {
      by_rmgr_.resize(id + 1);
    }
    by_rmgr_[id][record_type(record.rmgr(), record.info()) >> 4] += volume;
  }
  void add(const Statistics& other);

  // pg_waldump's table, for records from `start` to `end`.
  void print_text(const Major& major, Detail detail, Lsn start, Lsn end, Buffer& out) const;
  void print_json(const Major& major, Detail detail, Buffer& out) const;

 private:
  struct Row {
    std::string_view rmgr;
    std::string_view type;  // empty for a whole resource manager
    Volume volume;
  };

  std::vector<Row> rows(const Major& major, Detail detail) const;

  std::vector<std::array<Volume, 16>> by_rmgr_{kBuiltinRmgrs};
};

}  // namespace walsift
