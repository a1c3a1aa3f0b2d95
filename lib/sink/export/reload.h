// Loads tables into an export that has begun.
#pragma once

#include "sink/export/export_sink.h"
#include "sink/export/resumption.h"

namespace walsift {

// Gives some tables of a running export an initial load, in one checkpoint that also stores the new settings.
// If the rows are older than the export's position, their changes up to there come too. If they are newer,
// the export passes over their changes until it gets there. Throws WaitStopped if it was stopped.
void reload_tables(Archive& archive, ExportSink::Context& context, const Resumption& resumption);

[[noreturn]] void throw_stopped_load(const ExportOptions& options);

}  // namespace walsift
