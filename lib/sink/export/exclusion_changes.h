// Exclusions that differ from those of the last run, and the exclusions of a reload.
#pragma once

#include <set>

#include "sink/export/resumption.h"

namespace walsift {

// The tables, by their root's oid, of which this run's exclusions leave other rows or columns than those of
// the export did. `position` has the tables as this run's options bind them.
std::set<Oid> find_reexcluded(Archive& archive, const ExportSink::Context& context,
                              const DecodeStart& position);

// A backup has other names than the export's position, but its tables must lack the same columns. With
// `backup_is_older`, the position alone decides for all that it has.
std::shared_ptr<Excluder> excluder_for_reload(std::shared_ptr<Excluder> excluder,
                                              const Resumption& resumption, bool backup_is_older);

}  // namespace walsift
