#include "sink/export/saved_choices.h"

#include "rows/resume_state.h"
#include "sink/export/column_spelling.h"
#include "sink/export/entry_changes.h"
#include "sink/export/resumption.h"

namespace walsift {

TableFilter saved_filter(const ExportOptions& options, const Manifest& manifest) {
  options.filter.keep_dropped_tables(manifest.bindings);
  const ExportSettings &then = manifest.settings, now = settings_of(options);
  if (now.tables == then.tables && now.exclusions == then.exclusions) return options.filter;
  return TableFilter(then.tables, then.exclusions);
}

DecodeOptions saved_decode_options(DecodeOptions options, const TableFilter& filter, const Manifest& manifest,
                                   const ResumePoint& point) {
  options.range = {.timeline = options.range.timeline};
  options.selection = export_selection(filter, manifest);
  options.resume = point;
  options.initial_load = options.follow = false;
  options.stop = nullptr;
  options.warn = nullptr;
  options.tracks_addresses = [](const Table& /*table*/) { return false; };
  for (const auto& [oid, table] : manifest.tables) {
    if (!table.name.empty() && table.loaded_at != Lsn{}) options.loaded_at[oid] = table.loaded_at;
  }
  if (options.selection.excluder)
    options.selection.excluded = decode_resume_state(*point.state, options.loaded_at).facts.exclusions;
  return options;
}

Layout saved_layout(const TableChoice& choice, const Table& root, const ExportedTable& table) {
  if (table.layout) return *table.layout;
  Table exported = root;
  // An export of the first release goes without a key where a backup's catalog shows a unique index.
  if (table.key ? table.key->empty() : root.key != root.identity && root.replica_identity == 'd')
    exported.key.clear();
  Layout layout = choice.undesigned_layout(exported, choice.as_string(root, table.as_string));
  if (!table.forms.prints_types) keep_stored_bytes(layout, root);
  return layout;
}

}  // namespace walsift
