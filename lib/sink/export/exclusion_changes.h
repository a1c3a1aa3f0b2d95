// Exclusions that differ from those of the last run, and the exclusions of a reload.
#pragma once

#include <set>

#include "sink/export/resumption.h"

namespace walsift {

// The tables, by their root's oid, of which this run's exclusions leave other rows or columns than those of
// the export did. `position` has the tables as this run's options bind them.
std::set<Oid> find_reexcluded(Archive& archive, const ExportSink::Context& context,
                              const DecodeStart& position);

// A reload's rows, as of `moment`, have other names than the export's position, but its tables must lack the
// same columns. For an earlier moment, the position alone decides for all that it has. Up to a later one, the
// names are followed through the WAL, since a column may match only for a while.
std::shared_ptr<Excluder> excluder_for_reload(Archive& archive, const ExportSink::Context& context,
                                              const Resumption& resumption, Lsn moment);

}  // namespace walsift
