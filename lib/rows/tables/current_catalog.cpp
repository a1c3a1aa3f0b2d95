#include "rows/tables/current_catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "catalog/history/catalog_scan.h"
#include "rows/temporary_rows.h"

namespace walsift {

CurrentCatalog::CurrentCatalog(RolledCatalog rolled, std::set<Oid> followed, const DecodeOptions& options,
                               DecodeSummary& summary)
    : rolled_(std::move(rolled)), options_(options), summary_(summary), followed_(std::move(followed)) {
  schema_.emplace(rolled_.catalog, options.selection);
}

void CurrentCatalog::apply(CatalogChange change) {
  if (!is_temporary_row(change.row(), catalog())) ++lasting_version_;
  schema().apply(std::move(change));
  selection_is_certain_.reset();
}

std::vector<TableTransition> CurrentCatalog::settle() {
  selection_is_certain_.reset();
  return schema().settle();
}

void CurrentCatalog::roll_back() {
  schema().roll_back();
  selection_is_certain_.reset();
}

// If the snapshot saw the changes, the catalog is right from here on.
std::vector<Oid> CurrentCatalog::take_hidden_changes(const CommittedTransaction& transaction) {
  const bool was_seen = rolled_.kept_commits.contains(transaction.lsn);
  if (!was_seen) {
    rolled_.doubt = hidden_change_doubt(transaction.record.xid, transaction.lsn, transaction.partial);
    rolled_.doubt_ends = kMaxLsn;
  }
  std::vector<Oid> objects = objects_announced(transaction, catalog());
  for (const Oid object : objects) schema().set_unproven(object, !was_seen || rolled_.wholly_unproven);
  selection_is_certain_.reset();
  ++lasting_version_;
  return objects;
}

bool CurrentCatalog::reached(Lsn lsn) {
  if (exact() || lsn < rolled_.doubt_ends) return false;
  rolled_.doubt.reset();
  catalog().for_each_origin([](RowOrigin& row) { row.unproven = false; });
  schema_.emplace(rolled_.catalog, options_.selection, BindingsByTable(schema().bindings()),
                  ExclusionsByTable(schema().exclusions()));
  selection_is_certain_.reset();
  ++lasting_version_;
  return true;
}

// An unproven table may have had a name that the selection covers.
bool CurrentCatalog::is_wanted(const KnownTable& known) {
  if (known.selected || known.proven || options_.source.trust_catalog) return known.selected;
  if (!selection_is_certain_) selection_is_certain_ = schema().selection_is_certain();
  return !*selection_is_certain_;
}

bool CurrentCatalog::doubts_a_wanted_table() {
  return !exact() && std::ranges::any_of(schema().all(), [this](const KnownTable& known) {
    return !known.proven && is_wanted(known);
  });
}

void CurrentCatalog::refuse_doubt(const std::string& subject) {
  const Doubt& doubt = rolled_.doubt.value();
  const std::string cause = fmt::format("{}, as {}", subject, doubt.cause);
  if (!options_.source.trust_catalog)
    throw Error(cause, doubt.remedy + worded(" With <trust-catalog>, walsift goes on regardless."));
  if (!std::exchange(summary_.trusted_catalog, true)) summary_.warn(cause);
}

FileRole CurrentCatalog::role(LocalFile file) {
  if (catalog().followed_catalog_in(file) != Oid{}) return FileRole::kCatalog;
  const ClassRow* const relation = catalog().relation_in(file);
  if (relation == nullptr) return FileRole::kUnknown;
  const bool is_toast = relation->kind == 't';
  if (const KnownTable* const known = schema().find(relation->oid);
      known != nullptr && known->table->holds_batches)
    return FileRole::kRows;
  // A transient table that has outlived its transaction is followed so that its changes are refused.
  const Oid table = relation->rewrites != Oid{} ? relation->rewrites : relation->oid;
  if (!is_followed(is_toast ? catalog().table_of(relation->oid) : table)) return FileRole::kSkip;
  return is_toast ? FileRole::kToast : FileRole::kRows;
}

void CurrentCatalog::follow_all(bool follows) {
  follows_all_ = follows;
  if (follows) skipped_.clear();
}

bool CurrentCatalog::is_followed(Oid table) {
  const KnownTable* const known = schema().find(table);
  if (known == nullptr) return false;
  if (follows_all_ || followed_.contains(table) || is_wanted(*known)) return true;
  skipped_.insert(table);
  return false;
}

}  // namespace walsift
