// Holds a run's options against those of the export that it continues.
#pragma once

#include "sink/export/export_sink.h"

namespace walsift {

// Throws if the lineage has left the timeline before there.
void check_not_abandoned(Reach reach, const Lineage& lineage);

ExportSettings settings_of(const ExportOptions& options);

// Those of the options, if the export is new or a change of them needs no reload. Else nothing.
std::optional<ExportSettings> settings_to_save(const ExportSink::Context& context);

// What a run must do before it can go on with an export.
struct Resumption {
  bool settings_change = false;
  std::vector<std::string> load;  // table entries whose tables need an initial load
  std::set<Oid> reexcluded;       // tables that the exclusions now leave more or less of
  TableList arrivals;             // and tables that do, as they came into the selection
  Lsn arrived_at;
  DecodeStart position;  // the tables where the export stands, if any are to be loaded

  std::set<Oid> again;              // further tables to load, by their root's oid
  bool is_automatic = false;        // the user's reloads and settings have no part in it
  std::optional<Lsn> as_of;         // the rows' moment, in place of the backup's end; not before the position
  bool takes_later_backup = false;  // or the end of the newest backup, if that is no earlier
};

// Throws if the options, the cluster or the timeline do not continue what the manifest lists. Saves the
// entries that have only been spelt anew.
Resumption plan_resumption(Archive& archive, const ExportSink::Context& context);

// Throws unless this run can finish the initial load that the manifest has a part of.
void check_can_finish_load(const Archive& archive, const ExportSink::Context& context);

// The tables at the export's position, as the options bind them.
DecodeStart find_position(Archive& archive, const ExportSink::Context& context);

}  // namespace walsift
