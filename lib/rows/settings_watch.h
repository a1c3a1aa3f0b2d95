// Reports the server settings under which WAL leaves things out.
#pragma once

#include "pg/record/record.h"
#include "rows/emitter.h"

namespace walsift {

class SettingsWatch {
 public:
  SettingsWatch(Emitter& emitter, DecodeSummary& summary) : emitter_(emitter), summary_(summary) {}

  void restart() { minimal_ = false; }
  // `in_range` is false for a record that is only read back for.
  void observe(const Record& record, bool in_range);
  // Before each commit of the range.
  void check(Lsn lsn) {
    if (minimal_ && !reported_) [[unlikely]] {
      report(lsn);
    }
  }

 private:
  void report(Lsn lsn);

  Emitter& emitter_;
  DecodeSummary& summary_;
  bool minimal_ = false;
  bool reported_ = false;
};

}  // namespace walsift
