#include "sink/export/schema_tracker.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "sink/export/output_names.h"
#include "sink/export/scratch_tables.h"

namespace walsift {
namespace {

using TablePointer = std::shared_ptr<const Table>;

TablePointer share(const ChangeBatch& batch, const Table& table) {
  const auto owner = std::ranges::find(batch.owned, &table, &std::shared_ptr<const void>::get);
  return owner != batch.owned.end() ? TablePointer(*owner, &table) : std::make_shared<const Table>(table);
}

// A partitioned table has no rows of its own, whatever its partitions have.
bool is_empty(const Notice& notice) { return notice.known_empty && notice.after->kind != 'p'; }

}  // namespace

bool SchemaTracker::is_scratch(const Table& table) const {
  return squeezed_.contains(table.oid) || (is_repack_table(table) && !tables_.is_live(table.oid));
}

bool SchemaTracker::is_covered(const Table& table) const {
  const Oid root = table.root().oid;
  return tables_.is_loaded_past(root, commit_) || tables_.aside(root) != nullptr || is_scratch(table);
}

const std::shared_ptr<const Plan>& SchemaTracker::find_plan(const ChangeBatch& batch, const Change& change) {
  static const std::shared_ptr<const Plan> kNone;
  settle();
  if (change.commit.xid != Xid{} ? is_covered(*change.table) : is_scratch(*change.table)) return kNone;
  const Oid root_oid = change.table->root().oid;
  std::shared_ptr<const Plan>& plan = plans_[change.table->oid];
  if (!plan || plan->table.get() != change.table || plan->destination != tables_.destination(root_oid)) {
    recent_plans_.clear();
    TablePointer table = share(batch, *change.table);
    check_partition(*table);
    adopt(root_of(table));
    if (!tables_.is_live(root_oid) || definitions_.at(root_oid) != root_of(table)) settle({root_of(table)});
    check_hashes(*table);
    plan = std::make_shared<const Plan>(std::move(table), tables_.destination(root_oid));
  }
  recent_plan(*change.table) = &plan;
  return plan;
}

// Taking notices

// A partition's notice may show its root as it was, so the root's own notices count if there are any.
SchemaTracker::Pending& SchemaTracker::pending(const TablePointer& table) {
  const TablePointer& root = root_of(table);
  Pending& found = pending_[root->oid];
  if (root == table || !choice_.covers(*root)) found.root = root;
  if (!found.root) found.root = definitions_.contains(root->oid) ? definitions_.at(root->oid) : root;
  return found;
}

void SchemaTracker::take_notice(const ChangeBatch& batch, const Change& change) {
  recent_plans_.clear();
  if (change.op == Op::kGap) return take_gap(batch, change);
  if (change.op == Op::kDdl) return take_ddl(*change.notice);
  const TablePointer table = share(batch, *change.table);
  if (is_covered(*table)) return bring_back(table);
  adopt(root_of(table));
  pending(table).emptied.insert(table->oid);
}

void SchemaTracker::take_gap(const ChangeBatch& batch, const Change& change) {
  if (change.table != nullptr && change.commit.xid == Xid{} && tables_.is_live(change.table->oid) &&
      has_chunks(*change.table)) {
    const std::string& cause = change.notice->reason;
    // A part of the rows is better than none, but must not take the place of all of them in a reload.
    const bool is_reload = tables_.all().at(change.table->oid).loaded_at != Lsn{};
    if (is_reload) throw Error(cause, change.notice->remedy);
    return tables_.set_aside(change.table->oid, SetAside{commit_, commit_, cause, change.notice->remedy});
  }
  if (change.table != nullptr) {
    if (!is_covered(*change.table)) lack(share(batch, *change.table), change.notice->reason);
    return;
  }
  const auto is_past = [this](const auto& entry) {
    return entry.second.name.empty() || tables_.is_loaded_past(entry.first, commit_);
  };
  if (!tables_.all().empty() && std::ranges::all_of(tables_.all(), is_past)) return;
  throw TransactionError(commit_,
                         Error("at " + commit_.text(), change.notice->reason, change.notice->remedy));
}

void SchemaTracker::take_ddl(const Notice& notice) {
  const TablePointer& table = notice.after ? notice.after : notice.before;
  note_bindings(notice);
  parents_.erase(table->oid);
  if (notice.after && table->parent) parents_[table->oid] = table->parent->oid;
  if (notice.before && notice.selected_before && !is_covered(*notice.before)) adopt(root_of(notice.before));
  if (notice.action == DdlAction::kAttach || notice.action == DdlAction::kDetach) {
    take_move(notice);
  } else if (notice.action == DdlAction::kCreate && lasting_ != nullptr && may_be_squeeze_table(*table) &&
             !lasting_->contains(table->oid) && !is_covered(*table)) {
    squeezed_.insert(table->oid);
  } else if (!is_covered(*table)) {
    return take_change(notice);
  }
  if (!notice.after) squeezed_.erase(table->oid);
  if (notice.before) follow_aside(notice);
}

// A table that is set aside keeps its place among the names.
void SchemaTracker::follow_aside(const Notice& notice) {
  const Table& before = *notice.before;
  const Oid root = before.root().oid;
  const SetAside* const aside = tables_.aside(root);
  if (aside == nullptr) return;
  if (before.parent) {
    if (before.logged) return;
    SetAside hopeful = *aside;  // it may be logged now, or gone
    hopeful.obstacle.clear();
    return tables_.set_aside(root, std::move(hopeful));
  }
  if (!notice.after || notice.after->parent || (notice.selected_before && !notice.selected_after)) {
    tables_.set_aside(root, std::nullopt);
    return remove_rows(notice.before, true);
  }
  if (notice.action == DdlAction::kRewrite && !has_chunks(before)) return bring_back(notice.after);
  if (notice.action != DdlAction::kRename) return;
  tables_.withdraw_clear_rows(*notice.after, commit_);
  if (!tables_.is_live(root)) return tables_.note_source_name(*notice.after);
  tables_.follow_name(*notice.after, commit_);
}

// The table is empty, and the WAL has all that it holds from here on.
void SchemaTracker::bring_back(const TablePointer& table) {
  const SetAside* const aside = tables_.aside(table->oid);
  if (aside == nullptr || commit_ <= aside->refused || table->parent || !table->logged) return;
  layouts_.forget_spelling(table->oid);
  tables_.set_aside(table->oid, std::nullopt);
  tables_.note_moved_addresses(table->oid, false);
  tables_.create(*table, {layouts_.take(*table), true}, commit_);
  definitions_[table->oid] = table;
}

void SchemaTracker::take_change(const Notice& notice) {
  const TablePointer& table = notice.after ? notice.after : notice.before;
  if (notice.action == DdlAction::kDrop) {
    plans_.erase(table->oid);
    return remove_rows(table, true);
  }
  if (notice.action == DdlAction::kMove) {
    settle();
    return tables_.note_moved_addresses(table->root().oid);
  }
  if (!notice.selected_after) {
    if (notice.selected_before && table->is_excluded()) remove_rows(notice.before, true);
    return;
  }
  if (notice.action == DdlAction::kRename || notice.action == DdlAction::kAlter) require_rows(notice);
  // A name is given up at once, since the next notice may take it.
  if (notice.action == DdlAction::kRename && !table->parent && tables_.is_live(table->oid))
    follow_rename(table);
  Pending& changes = pending(table);
  if (notice.action == DdlAction::kAlter && table->kind != 'p') {
    changes.altered.try_emplace(table->oid, AlteredRelation{notice.before}).first->second.after = table;
  }
  if (notice.action == DdlAction::kRewrite) {
    changes.emptied.insert(table->oid);
    changes.rewritten = true;
  }
}

// If the name brings hashes, the table is loaded anew.
void SchemaTracker::follow_rename(const TablePointer& root) {
  tables_.withdraw_clear_rows(*root, commit_);
  if (tables_.is_live(root->oid)) return tables_.follow_name(*root, commit_);
  lack(root, fmt::format("the name {} brings hashes with it", root->qualified_name()));
}

// Only a reload lets go of a table that still exists, and it has no say in that table's bindings.
void SchemaTracker::note_bindings(const Notice& notice) {
  if (notice.before) tables_.note_legacies(notice.after ? *notice.after : *notice.before);
  if (!notice.after) tables_.forget_partition(notice.before->oid);
  if (!notice.after) return tables_.drop_bindings(notice.before->oid);
  if (!notice.selected_after) return tables_.keep_bindings(notice.after->oid);
  tables_.note_bindings(*notice.after);
}

// A new name or parent may bring a table into the selection, or under another row filter. The rows of one
// that was unlogged follow in the WAL.
void SchemaTracker::require_rows(const Notice& notice) {
  const Table& before = *notice.before;
  const Table& table = *notice.after;
  if (is_empty(notice) || !before.logged || !table.logged) return;
  if (notice.selected_before && !is_scratch(before) &&
      (before.bindings == table.bindings || choice_.same_rows(before, table)))
    return;
  const std::string cause =
      notice.action == DdlAction::kRename
          ? fmt::format("{} was renamed to {}", before.qualified_name(), table.qualified_name())
      : before.is_excluded()
          ? fmt::format("{} is no longer excluded", table.qualified_name())
          : fmt::format("{} came under the entry '{}'", table.qualified_name(), table.bindings.back().entry);
  const std::string whole_cause = cause + ", and the WAL does not hold the rows that it brings along";
  if (table.parent || is_scratch(before) || before.is_excluded()) lack(notice.after, whole_cause);
  lack_at(commit_, {notice.after}, whole_cause);
}

void SchemaTracker::take_move(const Notice& notice) {
  const bool arrives =
      notice.selected_after && !is_covered(*notice.after) && is_exportable(notice.after->root());
  if (arrives) {
    check_partition(*notice.after);
    if (notice.after->parent) adopt(root_of(notice.after));
    pending(root_of(notice.after));
    settle();
    if (!is_empty(notice)) copy_rows(notice);
  }
  if (notice.selected_before && !is_covered(*notice.before))
    remove_rows(notice.before, !notice.selected_after);
  settle();
}

void SchemaTracker::copy_rows(const Notice& notice) {
  const Oid from = notice.before->root().oid, to = notice.after->root().oid;
  const bool is_exported = notice.selected_before && !is_covered(*notice.before) && tables_.destination(from);
  const Layout& layout = tables_.destination(to)->layout;
  if (!is_exported || awaited_.contains(from) || !choice_.same_rows(*notice.before, *notice.after) ||
      !can_copy(tables_.destination(from)->layout, layout) || tables_.would_expire(from, layout) ||
      (layout.key.empty() && tables_.addresses_moved(from))) {
    require_moved_rows(notice);
  }
  tables_.note_copy(from, to);
  tables_.stand_ins().note_copy(*tables_.destination(from), *tables_.destination(to));
  writer_.end_file(from);
  const std::uint64_t seq = last_row_.first == commit_ ? ++last_row_.second : 0;
  tables_.add_step(to,
                   CopyStep{tables_.destination(from)->name, with_partitions(notice.after->oid), layout, seq},
                   commit_);
}

void SchemaTracker::require_moved_rows(const Notice& notice) const {
  const std::string cause = fmt::format("{} was {}ed with rows that neither the WAL nor this export holds",
                                        notice.after->qualified_name(), action_name(notice.action));
  const auto record = tables_.all().find(notice.after->root().oid);
  const bool is_designed = record != tables_.all().end() && record->second.layout;
  if (notice.selected_before || notice.before->parent || notice.before->is_excluded() || is_designed)
    lack(notice.after, cause);
  // It is loaded as a table of its own, whose rows then move like any other's.
  auto alone = std::make_shared<Table>(*notice.after);
  alone->parent = nullptr;
  throw RowsLacking(commit_, {{root_of(notice.after), cause}}, {std::move(alone)});
}

void SchemaTracker::remove_rows(const TablePointer& table, bool keep) {
  const Oid root = table->root().oid;
  if (!table->parent) pending_.erase(root);
  if (!tables_.is_live(root)) return;
  if (table->parent) {
    for (const Oid relation : with_partitions(table->oid)) pending(table).emptied.insert(relation);
    return;
  }
  tables_.retire(root, keep, commit_);
  definitions_.erase(root);
  awaited_.erase(root);
}

std::vector<Oid> SchemaTracker::with_partitions(Oid table) const {
  std::vector<Oid> family = {table};
  for (std::size_t i = 0; i < family.size(); ++i) {
    for (const auto& [partition, parent] : parents_) {
      if (parent == family[i]) family.push_back(partition);
    }
  }
  return family;
}

// Making steps

void SchemaTracker::settle() {
  if (pending_.empty()) return;
  for (const auto& [oid, changes] : std::exchange(pending_, {})) settle(changes);
}

void SchemaTracker::settle(const Pending& pending) {
  const Table& root = *pending.root;
  if (!is_exportable(root)) return;
  const TablePointer before = std::exchange(definitions_[root.oid], pending.root);
  if (has_chunks(root)) tables_.note_form(root, &LaterForms::has_chunks);
  Layout layout = layouts_.take(root);
  if (!tables_.is_live(root.oid)) return tables_.create(root, {std::move(layout)}, commit_);
  tables_.follow_name(root, commit_);
  if (!before) return tables_.set_layout(root.oid, std::move(layout));
  alter(pending, compare_definitions({tables_.destination(root.oid)->layout, std::move(layout)}, *before,
                                     root, pending.altered, writer_.audience()));
}

// Empty if the rows that are exported can be brought up to date.
std::string SchemaTracker::why_outdated(const Pending& pending, const Alteration& alteration) const {
  const std::string name = pending.root->qualified_name();
  if (!alteration.outdated_column.empty()) {
    return fmt::format("the values of {}.{} changed without a rewrite, so the WAL does not hold them", name,
                       alteration.outdated_column);
  }
  if (tables_.would_expire(pending.root->oid, alteration.step.after))
    return fmt::format("the design of {} has a ttl on _commit_ts, which its first rows lack", name);
  for (const auto& [oid, relation] : pending.altered) {
    if (const std::optional<std::string> column = choice_.rebound_column(relation)) {
      return fmt::format("{}.{} was replaced or relabelled, so the row filter may now choose other rows",
                         name, *column);
    }
  }
  return {};
}

void SchemaTracker::alter(const Pending& pending, Alteration alteration) {
  const Table& root = *pending.root;
  const Layout after = alteration.step.after;
  const std::string cause = why_outdated(pending, alteration);
  const bool outdated = !cause.empty();
  const bool wholly_emptied = pending.emptied.contains(root.oid) && !has_chunks(root);
  if (outdated && (root.kind != 'p' || with_partitions(root.oid).size() > 1)) {
    awaited_[root.oid] = {pending.root, cause};
  }
  if (pending.rewritten || wholly_emptied) awaited_.erase(root.oid);
  if (wholly_emptied) tables_.note_moved_addresses(root.oid, false);

  // Partitions are rewritten one by one, but none of the old rows fits such a definition.
  if (outdated || (pending.rewritten && alteration.keys_by_new_column()) ||
      (wholly_emptied && alteration.step.before != after)) {
    return tables_.create(root, {after, true}, commit_);
  }
  if (wholly_emptied) return tables_.add_step(root.oid, TruncateStep{}, commit_);
  if (!pending.emptied.empty()) {
    tables_.add_step(root.oid, TruncateStep{{pending.emptied.begin(), pending.emptied.end()}}, commit_);
  }
  if (!alteration.changes_anything()) return;
  if (after.key.empty() && !alteration.step.before.key.empty() && tables_.addresses_moved(root.oid)) {
    lack(
        pending.root,
        fmt::format("{} lost its key, and VACUUM FULL or CLUSTER has moved its rows since they were exported",
                    root.qualified_name()));
  }
  tables_.add_step(root.oid, std::move(alteration.step), commit_);
  tables_.set_layout(root.oid, after);
}

void SchemaTracker::end_transaction() {
  settle();
  if (tables_.pass_names_on(commit_)) recent_plans_.clear();
  if (!squeezed_.empty()) throw MistakenForScratch(commit_, squeezed_);
  if (awaited_.empty()) return;
  std::vector<Lack> lacks;
  for (const auto& [oid, awaited] : awaited_) lacks.push_back(awaited);
  throw RowsLacking(commit_, std::move(lacks));
}

void SchemaTracker::lack(const TablePointer& table, std::string cause) const {
  throw RowsLacking(commit_, {{root_of(table), std::move(cause), !table->logged}});
}

void SchemaTracker::lack_at(Lsn position, const TableList& roots, const std::string& cause) {
  std::vector<Lack> lacks;
  for (const TablePointer& root : roots) lacks.push_back({root, cause});
  throw RowsLacking(position, std::move(lacks), roots);
}

void SchemaTracker::check_partition(const Table& table) const {
  try {
    choice_.check_partition(table);
  } catch (const UsageError& error) {
    throw TransactionError(
        commit_,
        Error("at " + commit_.text(), error.summary() + ", whose entry needs the same list",
              worded("Give both the same list, and run again with <base-backup> and with <reload> {}.",
                     entry_word(table.root()))));
  }
}

void SchemaTracker::check_hashes(const Table& table) const try {
  layouts_.check_hashes_are_kept(table);
} catch (const UsageError& error) {
  throw TransactionError(commit_, error);
}

}  // namespace walsift
