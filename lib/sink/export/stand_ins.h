// Keeps a key from serving where that could merge rows.
//
// A value such as `infinity` is exported as a stand-in, which other values may share. A key with one ceases
// to count, and the table goes by its rows' addresses.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "sink/columnar/converter.h"
#include "sink/export/manifest.h"

namespace walsift {

// Ends a pass, whose work since the last checkpoint is void. The next one does without that key.
class KeySpoilt : public Error {
 public:
  KeySpoilt() : Error("a column of a key has a value that does not fit its type") {}
};

// The columns in which an export has stand-ins. It outlasts the passes of a run.
class StandIns {
 public:
  using Columns = std::map<Oid, std::set<std::int16_t>>;

  void begin_pass(const Manifest& manifest);
  bool spoil_key(const Table& root) const;
  // For a table whose rows all come anew. The next pass recalls what the manifest then says.
  void forget_earlier_runs(Oid table) { known_[table] = found_[table]; }
  const Columns& all() const { return known_; }

  // What the pass is writing. Its rows are converted meanwhile, so these are judged only by `settle`.
  void note_key(const Table& root);
  void note_fills(Oid table, const AlterStep& step);
  void note_copy(const Destination& from, const Destination& to);
  // Call it before a checkpoint, with what its rows have. Throws KeySpoilt.
  void settle(const Columns& converted);

 private:
  using Place = std::pair<Oid, std::int16_t>;

  Columns known_, found_;              // in all, and by this run
  std::map<Place, std::string> keys_;  // with the columns' whole names
  std::set<Place> fills_;
  std::vector<std::pair<Place, Place>> copies_;
};

}  // namespace walsift
