// Takes an export back to where a new timeline has left the one that it had followed.
//
// It is one checkpoint. A table whose rows the abandoned commits changed gets a RewindStep, which voids those
// changes, and then those rows as they were at the fork, in case a merge has dropped their earlier versions.
// They are the old images in the abandoned WAL, and rank after all commits before the fork and before all
// later ones. A table to which more was done is loaded again, and one that the new timeline never had leaves
// the export.
#pragma once

#include "sink/export/export_sink.h"

namespace walsift {

// Does nothing unless the options name a timeline that abandons exported commits.
void rewind_to_fork(Archive& archive, ExportSink::Context& context);

}  // namespace walsift
