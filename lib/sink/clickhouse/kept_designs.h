// Keeps a new export from losing what the designs gave the tables of an earlier one.
#pragma once

#include <span>
#include <vector>

#include "sink/clickhouse/succession.h"
#include "sink/export/export.h"

namespace walsift {

// A design follows renames only within one export, so the file may have names that the source has given up.
// Throws a UsageError if the new export would therefore put clear values in the place of hashes, or give up a
// designed name or database.
void check_designs_are_kept(Client& client, const Target& target, const std::vector<OwnedTable>& earlier,
                            const DecodeStart& start, const ExportOptions& options);

// The same for the tables that these entries make, whose designs must not name a table that another export
// feeds either. False if no other export has left any table.
bool check_designs_are_kept(Client& client, const Target& target, const std::vector<LoadedExport>& exports,
                            const Manifest& manifest, std::span<const Entry> entries);

}  // namespace walsift
