// An export's tables, columns and rows as its manifest has them, for a reader of the source that changes
// none.
#pragma once

#include "sink/export/export.h"
#include "sink/export/table_choice.h"

namespace walsift {

// The options' own filter if it is the export's, as that knows the publications.
TableFilter saved_filter(const ExportOptions& options, const Manifest& manifest);

// Goes on from `point`, to the end of the WAL, and keeps nothing.
DecodeOptions saved_decode_options(DecodeOptions options, const TableFilter& filter, const Manifest& manifest,
                                   const ResumePoint& point);

Layout saved_layout(const TableChoice& choice, const Table& root, const ExportedTable& table);

}  // namespace walsift
