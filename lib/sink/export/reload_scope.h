// Which tables must be loaded again.
#pragma once

#include <set>

#include "sink/export/export_sink.h"
#include "sink/export/resumption.h"

namespace walsift {

// The tables that a reload is about. They go by oid: a name may have meant another table in the backup.
struct ReloadScope {
  std::set<Oid> tables;  // those that the options no longer select too, as they leave the export
  Selection selection;   // the options', for these tables alone
  DecodeStart start;     // of the backup; `selected` has the tables to load
  // The tables at the export's position, if the backup is older: the options use the names of that moment.
  std::vector<std::shared_ptr<const Table>> later_tables;
  bool is_done = false;  // the export has them all from this backup, and with these options
};

// `options` are those of the initial load. Throws UsageError for a part of a table.
ReloadScope find_reload_scope(Archive& archive, const ExportSink::Context& context,
                              const Resumption& resumption, DecodeOptions options);

}  // namespace walsift
