// An initial load: gives a sink the rows of the selected tables, keeps their large values, and saves how far
// it has got.
#pragma once

#include "redo/backup/page_source.h"
#include "rows/decode.h"
#include "rows/tables/schema.h"
#include "rows/values/row_values.h"
#include "wal/range/resolve.h"

namespace walsift {

struct InitialLoad {
  PageSource& pages;  // at the moment of the rows
  const WalSource& wal;
  const Schema& schema;  // of that moment
  RowValues& values;
  const DecodeOptions& options;
  ChangeSink& sink;
  DecodeSummary& summary;
  Lsn restart;  // the oldest WAL that the changes after the load need
};

// Throws unless the rows as of the range's start hold no commit from its end on.
void check_load_precedes_end(const ResolvedRange& range, const CommitRange& asked, const BaseBackup& backup,
                             const WalSource& wal);

// False if it was stopped before the last row. What the sink has consumed is then saved, if it can be.
bool run_initial_load(const InitialLoad& load);

// Calls `visit` with each selected table that has rows of its own, its file and its TOAST file, if any.
void for_each_selected_table(const Schema& schema, auto&& visit) {
  for (const KnownTable& known : schema.all()) {
    if (!known.selected || !known.table->logged || known.table->kind == 'p') continue;
    visit(known.table, schema.catalog().find<ClassRow>(known.table->oid)->file(),
          toast_file_of(schema.catalog(), known.table->oid));
  }
}

}  // namespace walsift
