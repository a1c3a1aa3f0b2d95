// Runs a command's job for the one database that is named, or for each of several.
#pragma once

#include "export_job.h"
#include "export_options.h"

namespace walsift {

// Several share one reader of the WAL, and each has a thread of its own. One that fails holds up no other,
// and is tried again if the run follows. `command` is noted for a dropped database once its job is done.
ExitStatus run_export_jobs(const ExportArguments& arguments, const ExportOptions& options,
                           const std::string& command, const RunExportJob& run);

}  // namespace walsift
