// Keeps a new export from taking the tables of another, or losing what the designs gave them.
#pragma once

#include <span>
#include <vector>

#include "sink/clickhouse/succession.h"
#include "sink/export/export.h"

namespace walsift {

// A design follows renames only within one export, so the file may have names that the source has given up.
// Throws a UsageError if the new export would therefore put clear values in the place of hashes, send a
// column that was left out, or give up a designed name or database.
void check_designs_are_kept(Client& client, const Target& target, const std::vector<OwnedTable>& earlier,
                            const DecodeStart& start, const ExportOptions& options);

// The same for the tables that these entries make, which must not be those of an export that may still be
// going on either. `place` is this one's. False if no other export has left any table.
bool check_tables_may_pass(Client& client, const Target& target, const std::vector<LoadedExport>& exports,
                           const Manifest& manifest, std::uint32_t place, std::span<const Entry> entries);

}  // namespace walsift
