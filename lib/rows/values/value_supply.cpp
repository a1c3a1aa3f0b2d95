#include "rows/values/value_supply.h"

#include "redo/backup/losses.h"

namespace walsift {
namespace {

LastingValues lasting_values(const DecodeOptions& options) {
  if (!options.values) return {};
  const DecodeOptions::Values& values = *options.values;
  return {values.folder, values.choice.get(), values.position, values.of_reload};
}

}  // namespace

ValueSupply::ValueSupply(const DecodeOptions& options, std::size_t memory, Sources& sources,
                         std::function<Place()> place)
    : options_(options),
      sources_(sources),
      place_(std::move(place)),
      store_(lasting_values(options), memory),
      rows_(store_, options.values ? options.values->choice.get() : nullptr,
            [this](LocalFile file) { return seek(file); }) {}

bool ValueSupply::wal_reaches_back_to_backup(const Place& at) {
  return sources_.has_backup() && at.map.floor(at.next) <= sources_.backup().start() &&
         sources_.backup().start() <= at.next;
}

void ValueSupply::take_from_backup() {
  const Place at = place_();
  at.planner.gather_values();
  if (!store_.lasts() || !wal_reaches_back_to_backup(at)) return;
  at.planner.include_values_since(sources_.backup().start());
  sources_.import_lasting_toast(at.decoder.schema(), rows_, at.next);
  awaits_backup_rows_ = true;
}

void ValueSupply::keep_for_backup_rows() {
  const Place at = place_();
  sources_.keep_chosen_values(at.decoder.schema(), rows_, at.next);
  awaits_backup_rows_ = false;
}

// A backup may expire under a long run. After damage, the values that it has given could not be trusted.
bool ValueSupply::seek(LocalFile file) {
  while (true) {
    try {
      return seek_once(file);
    } catch (const Error& fault) {
      if (!DamageError::tells_of_absence(fault)) throw;
      if (options_.follow) sources_.move_on(place_().next);
      if (!sources_.pass_over_backup(fault)) throw;
    }
  }
}

// A value's id can be used again, so only the WAL since a backup shows that its copy is still the right
// one. In a later backup, the value's age does.
bool ValueSupply::seek_once(LocalFile file) {
  const Place at = place_();
  if (at.needs.is_raised()) return false;
  const Schema& schema = at.decoder.schema();
  const ClassRow* const relation = schema.catalog().relation_in(file);
  const Oid table = relation != nullptr ? schema.catalog().table_of(relation->oid) : Oid{};
  const bool lasts = rows_.role(schema, file) == FileRole::kLastingToast;
  if (wal_reaches_back_to_backup(at)) {
    // All the WAL since the backup then takes out the values that have been deleted.
    if (lasts && sources_.import_lasting_toast(schema, rows_, at.next))
      at.planner.coverage().values_since = at.next;
    if (at.needs.raise(need::OlderValues{table, lasts, sources_.backup().start(), /*at_once=*/lasts}))
      return false;
    if (sources_.import_toast(schema, file, rows_, at.next)) return true;
  }
  if (at.needs.raise(need::OlderValues{table, lasts, at.map.floor(at.next)})) return false;
  if (!sources_.has_backup() || sources_.backup().start() <= at.next) return false;
  const FullXid horizon = at.map.origin(at.next).horizon;
  return horizon != kMaxFullXid && sources_.import_toast(schema, file, rows_, at.next, horizon);
}

void ValueSupply::sync(Lsn restart, Lsn scanned, Lsn latest_load) {
  if (is_reload()) return;
  const Place at = place_();
  // Before a reloaded table's LSN, the catalog may not know that table's files.
  if (tidied_version_ != at.decoder.version() && at.decoder.exact() && at.next >= latest_load) {
    tidied_version_ = at.decoder.version();
    rows_.tidy(at.decoder.schema(), [&](LocalFile file) { return at.decoder.role(file) != FileRole::kSkip; });
  }
  store_.age_images(restart, scanned);
  store_.sync(at.next);
}

void ValueSupply::release() {
  if (!is_reload()) store_.release();
}

void ValueSupply::finish() {
  if (!is_reload()) return;
  const Schema& schema = place_().decoder.schema();
  for (const KnownTable& known : schema.all()) {
    if (known.selected) store_.claim(toast_file_of(schema.catalog(), known.table->oid));
  }
  store_.sync(options_.values.value().position);
  store_.release();
}

}  // namespace walsift
