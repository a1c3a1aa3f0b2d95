// Only decoding shows whether a transaction can be undone: its old rows or large values may be older than the
// WAL, or of a type that no script can spell. Each pass must first roll the catalog, so the passes cover ever
// longer stretches, and a list of any length takes a few.
#pragma once

#include <map>

#include "rows/cluster/database_choice.h"
#include "rows/decode.h"

namespace walsift {

class UndoRehearsal {
 public:
  // No commit from `end` on will be asked for. If `databases` spans several, they share the passes.
  UndoRehearsal(Archive& archive, const SourceOptions& source, DatabaseChoice databases,
                std::optional<Timeline> timeline, Lsn end, ThreadPool& pool);

  // Why `rows --format undo` would fail for that commit; empty if it would not.
  std::string obstacle(Lsn commit);

 private:
  bool is_rehearsed(Lsn commit) const;
  Lsn end_of_pass(Lsn commit) const;
  void rehearse_from(Lsn commit);

  Archive& archive_;
  DecodeOptions options_;
  DatabaseChoice databases_;
  Lsn end_;
  ThreadPool& pool_;
  std::map<Lsn, Lsn> rehearsed_;  // stretches, apart from each other
  std::map<Lsn, std::string> obstacles_;
  int broken_passes_ = 0;
};

}  // namespace walsift
