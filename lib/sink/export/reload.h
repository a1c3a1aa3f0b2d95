// Loads tables into an export that has begun.
#pragma once

#include "sink/export/export_sink.h"
#include "sink/export/resumption.h"

namespace walsift {

// Gives some tables of a running export an initial load, in one checkpoint that also stores the new settings.
// If the backup is older than the export's position, their changes up to there come too. If it is newer, the
// export passes over their changes until it gets there. False if it was stopped.
bool reload_tables(Archive& archive, ExportSink::Context& context, const Resumption& resumption);

}  // namespace walsift
