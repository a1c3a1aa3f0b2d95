// The options that give tables their names.
#pragma once

#include "command_line.h"
#include "inspect/common/relation_names.h"
#include "rows/decode.h"
#include "wal/range/record_range.h"

namespace walsift {

// For the commands that work on records, and need a catalog only for names.

// --catalog, --dsn, --base-backup and --dbname.
void add_name_options(Command& command, SourceOptions& source, DatabaseChoice& databases);
// A backup that is the only source names every database, unless some were chosen.
DatabaseChoice databases_to_name(const SourceOptions& source, const DatabaseChoice& chosen);

// The way to a snapshot may lead through earlier timelines than a range does, so this follows the history.
WalSource wal_source(const Archive& archive, std::optional<Timeline> timeline, ThreadPool& pool);

// Warns if the range reaches beyond the archive, as then only a part of it is read.
void warn_of_range(const CommitRange& range, const Archive& archive);

// Call it last. Warns if missing WAL may have cost files their names, or a --dbname has matched nothing.
void warn_of_doubt(const RelationNames& names);

// Throws if the range goes to the end of the WAL, and that is known to be too early. `names` may be null.
void check_end_of_wal(const CommitRange& range, const RelationNames* names, const WalSource& wal);

// Nothing if the options name no source.
std::optional<RelationNames> read_relation_names(const SourceOptions& source, const DatabaseChoice& databases,
                                                 const Archive& archive, const RangeOptions& range,
                                                 ThreadPool& pool);

}  // namespace walsift
