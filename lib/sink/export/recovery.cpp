#include "sink/export/recovery.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "base/option_names.h"
#include "sink/export/reload.h"
#include "storage/backup/named_backups.h"
#include "storage/repository/repository.h"

namespace walsift {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(250);
constexpr auto kListingInterval = std::chrono::seconds(5);
constexpr const char* kUnloggedObstacle = "neither the WAL nor a backup has the rows of an unlogged table";
constexpr const char* kHeldObstacle = "no sorting key makes that safe";

// Publishes a checkpoint that only changes the records of tables.
class AsideSink final : public ExportSink {
 public:
  explicit AsideSink(Context& context) : ExportSink(context, std::nullopt) {}

  using ExportSink::tables;
  // A failover may have abandoned the commit that gave a table its name.
  void follow_name(const Table& root, Lsn position) {
    if (root.parent || tables().is_loaded_past(root.oid, position)) return;
    tables().withdraw_clear_rows(root, position);
    if (!tables().is_live(root.oid)) return tables().note_source_name(root);
    tables().follow_name(root, position);
  }
  void finish(Lsn position) {
    tables().pass_names_on(position);
    publish(nullptr);
  }
};

const Table* table_with_oid(const TableList& tables, Oid oid) {
  const auto found = std::ranges::find(tables, oid, &Table::oid);
  return found == tables.end() ? nullptr : found->get();
}

const Table* selected_root(const DecodeStart& position, Oid oid) {
  const auto found =
      std::ranges::find(position.selected, oid, [](const auto& each) { return each->root().oid; });
  return found == position.selected.end() ? nullptr : &(*found)->root();
}

bool has_unlogged_part(const DecodeStart& position, Oid root) {
  return std::ranges::any_of(position.selected,
                             [&](const auto& table) { return !table->logged && table->root().oid == root; });
}

std::string source_name(const ExportedTable& table) { return table.schema + "." + table.source_name; }

void log_load(const std::string& table, const std::string& cause) {
  log_info("reload", fmt::format("loading {} from backup and WAL: {}", table, cause), {{"table", table}});
}

}  // namespace

std::string way_back(const SetAside& aside) {
  if (aside.unlogged) return "It comes back by itself once it is SET LOGGED.";
  if (aside.held_by != 0)
    return "It comes back by itself once that TTL is changed or removed; see \"Expiry\" in design.md.";
  return worded(
      "It comes back by itself once a new base backup is in the repository, or is given as <base-backup>.");
}

// Loading

bool Recovery::has_backups() const {
  return context_.options.decode.source.backups.given() || !archive_.repositories().empty();
}

// An earlier backup with the WAL since is best, as the table then stays in step with the others.
std::optional<Error> Recovery::load(Resumption resumption, Lsn as_of) {
  if (!has_backups()) return Error("the run has no base backup");
  for (const auto& repository : archive_.repositories()) repository->forget_backups();
  resumption.is_automatic = true;
  resumption.as_of = as_of;
  std::optional<Error> obstacle;
  for (const bool takes_later_backup : {false, true}) {
    resumption.takes_later_backup = takes_later_backup;
    try {
      reload_tables(archive_, context_, resumption);
      return std::nullopt;
    } catch (const Interruption&) {
      throw;
    } catch (const BackupTooNew&) {  // the second attempt is for it
    } catch (const Error& error) {
      if (!obstacle) obstacle = error;
    }
    context_.folder.tidy();
    context_.observer.progress(context_.status);  // the failure may have been its own
  }
  return obstacle.value_or(Error("no backup suits it"));
}

// Returns those that no backup supplies, each with its obstacle. `roots` are versions from after the
// position.
Recovery::Wants Recovery::supply(const Wants& wants, const DecodeStart& position, const TableList& roots) {
  const auto load_together = [&](const Wants& some) {
    Resumption resumption{.position = position};
    Lsn as_of = manifest().position.next;
    for (const auto& [oid, want] : some) {
      resumption.again.insert(oid);
      as_of = std::max({as_of, want.since, want.refused + 1});
    }
    std::ranges::copy_if(roots, std::back_inserter(resumption.arrivals),
                         [&](const auto& root) { return some.contains(root->oid); });
    return load(std::move(resumption), as_of);
  };
  std::optional<Error> obstacle = wants.empty() ? std::nullopt : load_together(wants);
  if (!obstacle) return {};
  // One table's trouble must not keep the others out. What stops two alike stops all.
  Wants failed;
  bool stops_all = wants.size() == 1;
  std::string last;
  for (const auto& [oid, want] : wants) {
    if (!stops_all) obstacle = load_together({{oid, want}});
    if (!obstacle) continue;
    stops_all |= std::exchange(last, obstacle->summary()) == obstacle->summary();
    (failed[oid] = want).obstacle = last;
  }
  return failed;
}

bool Recovery::load_arrivals(const RowsLacking& lacking) {
  Resumption resumption{.arrivals = lacking.arrivals(),
                        .arrived_at = lacking.commit(),
                        .position = find_position(archive_, context_)};
  std::vector<BoundTable> unborn;
  for (const auto& table : lacking.arrivals()) {
    if (table_with_oid(resumption.position.tables, table->oid) == nullptr)
      unborn.push_back({table->oid, table->bindings});
  }
  // That very transaction makes them, so it is enough to follow them from its beginning.
  if (unborn.size() == lacking.arrivals().size()) {
    context_.folder.commit({.bindings = std::move(unborn)}, nullptr);
    return true;
  }
  if (has_backups()) log_load(lacking.arrivals().front()->qualified_name(), lacking.cause());
  return !load(std::move(resumption), manifest().position.next);
}

// Each time that the same lack comes again, it is met with more: the arrivals, the whole tables as of after
// the commit, and setting them aside.
void Recovery::meet(const RowsLacking& lacking) {
  if (std::exchange(commit_, lacking.commit()) != lacking.commit()) meetings_.clear();
  const TableList& arrivals = lacking.arrivals();
  if (!arrivals.empty() && !meetings_.contains(arrivals.front()->oid)) {
    meetings_[arrivals.front()->oid] = 0;
    if (load_arrivals(lacking)) return;
  }
  Wants wants, failed;
  TableList roots;
  for (const Lack& lack : lacking.lacks()) {
    const int meetings = meetings_[lack.root->oid]++;
    if (meetings > 1) throw TransactionError(lacking);
    SetAside want{.since = commit_, .refused = commit_, .cause = lack.cause, .unlogged = lack.unlogged};
    roots.push_back(lack.root);
    if (lack.unlogged || meetings > 0) {
      want.obstacle = lack.unlogged ? kUnloggedObstacle : "loading it did not help";
      failed[lack.root->oid] = std::move(want);
    } else {
      if (has_backups()) log_load(lack.root->qualified_name(), lack.cause);
      wants[lack.root->oid] = std::move(want);
    }
  }
  if (!wants.empty()) failed.merge(supply(wants, find_position(archive_, context_), roots));
  set_aside(failed, roots, {});
  retries_.reset();
}

// The next pass rebuilds the table. The request for its rows comes first, so that a crash cannot lose it.
void Recovery::adopt_ttls() {
  const Folder& folder = context_.folder.folder();
  for (const ReloadRequest& request : reload_requests(folder)) {
    if (request.expiring.empty()) continue;
    const auto known = manifest().tables.find(request.table);
    std::vector<std::int16_t> added;
    std::ranges::copy_if(request.expiring, std::back_inserter(added), [&](std::int16_t number) {
      return known != manifest().tables.end() && !known->second.name.empty() &&
             std::ranges::count(known->second.expiring, number) == 0;
    });
    if (!added.empty()) {
      if (!known->second.only_inserts && !known->second.set_aside)
        request_reload(folder, request.table, request.cause + ", and may have brought older versions back");
      AsideSink sink(context_);
      sink.tables().add_expiring(request.table, added);
      sink.finish(manifest().position.next);
    }
    remove_file(request.path);
  }
}

Recovery::Wants Recovery::wants_of(const std::vector<ReloadRequest>& requests, const DecodeStart& position) {
  Wants wants;
  for (const auto& [oid, table] : manifest().tables) {
    if (table.set_aside) wants[oid] = *table.set_aside;
  }
  const Lsn next = manifest().position.next;
  for (const ReloadRequest& request : requests) {
    const auto known = manifest().tables.find(request.table);
    const bool is_live = known != manifest().tables.end() && !known->second.name.empty();
    const Table* const table = is_live ? nullptr : selected_root(position, request.table);
    if (const auto aside = wants.find(request.table); aside != wants.end()) {
      if (request.is_plain()) aside->second.held_by = 0;
      continue;
    }
    if (!is_live && table == nullptr) continue;
    const Lsn since = is_live ? std::max(next, known->second.loaded_at) : next;
    wants[request.table] = {
        .since = since, .refused = Lsn{since.value - 1}, .cause = request.cause, .held_by = request.held_by};
    if (request.is_plain())
      log_load(table != nullptr ? table->qualified_name() : source_name(known->second), request.cause);
  }
  return wants;
}

void Recovery::catch_up() {
  is_due_ = false;
  if (context_.folder.is_new() || context_.folder.is_loading()) return;
  adopt_ttls();
  std::vector<ReloadRequest> requests = reload_requests(context_.folder.folder());
  std::erase_if(requests, [](const ReloadRequest& each) { return !each.expiring.empty(); });  // just come
  const auto is_aside = [](const auto& each) { return each.second.set_aside.has_value(); };
  if (requests.empty() && std::ranges::none_of(manifest().tables, is_aside)) return;

  const DecodeStart position = find_position(archive_, context_);
  const Lsn next = manifest().position.next;
  Wants wants = wants_of(requests, position), failed;
  for (auto& [oid, want] : wants) {
    want.unlogged = want.unlogged && (next <= want.refused || has_unlogged_part(position, oid));
    if (!want.awaits_backup())
      (failed[oid] = want).obstacle = want.unlogged ? kUnloggedObstacle : kHeldObstacle;
  }
  std::erase_if(wants, [](const auto& each) { return !each.second.awaits_backup(); });
  failed.merge(supply(wants, position, {}));
  set_aside(failed, position.tables, position.tables);
  for (const ReloadRequest& request : requests) remove_file(request.path);
  retries_.postpone();
}

// Setting aside

void Recovery::set_aside(const Wants& wants, const TableList& tables, const TableList& at_position) {
  if (!wants.empty()) {
    const Lsn position = manifest().position.next;
    AsideSink sink(context_);
    for (const auto& [oid, want] : wants) {
      if (const Table* const table = table_with_oid(tables, oid); table && !sink.tables().is_live(oid))
        sink.tables().note_source_name(*table);
      if (const Table* const table = table_with_oid(at_position, oid)) sink.follow_name(*table, position);
      sink.tables().set_aside(oid, want);
    }
    sink.finish(position);
  }
  tell_changes();
}

void Recovery::tell_changes() {
  for (const auto& [oid, table] : manifest().tables) {
    if (!table.set_aside) {
      if (told_.erase(oid) == 0) continue;
      log_info("set_aside", source_name(table) + " is no longer set aside", {{"table", source_name(table)}});
      continue;
    }
    const SetAside& aside = *table.set_aside;
    if (aside.obstacle.empty() || std::exchange(told_[oid], aside.obstacle) == aside.obstacle) continue;
    log_warning(
        "set_aside",
        fmt::format("{} is set aside at {}, and the other tables go on: {}; {}. {}", source_name(table),
                    aside.since.text(), aside.cause, aside.obstacle, way_back(aside)),
        {{"table", source_name(table)}});
  }
}

void Recovery::finish(DecodeSummary& summary) {
  tell_changes();
  for (const auto& [oid, table] : manifest().tables) {
    if (table.set_aside) summary.unshown[oid] = true;
  }
}

// Watching

bool Recovery::has_other_backups() {
  if (Clock::now() < next_listing_) return false;
  next_listing_ = Clock::now() + kListingInterval;
  std::vector<Lsn> starts;
  try {
    for (const std::string& path : context_.options.decode.source.backups.paths) {
      if (const auto label = peek_backup_label(path, archive_.patience())) starts.push_back(label->start);
    }
    for (const auto& repository : archive_.repositories()) repository->forget_backups();
    for (const BackupEntry& entry : repository_backups(archive_)) starts.push_back(entry.start);
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return false;  // a backup that is just being written
  }
  return std::exchange(backups_, starts) != starts;
}

// A backup is listed before the archive has its last segment, so attempts go on, ever more seldom.
bool Recovery::has_work() {
  tell_changes();
  if (!reload_requests(context_.folder.folder()).empty()) return true;
  bool awaits_backup = false;
  for (const auto& [oid, table] : manifest().tables) {
    if (!table.set_aside) continue;
    if (table.set_aside->obstacle.empty()) return true;
    awaits_backup |= table.set_aside->awaits_backup();
  }
  if (!awaits_backup || !context_.options.decode.follow || !has_backups()) return false;
  if (has_other_backups()) retries_.reset();
  return retries_.is_due();
}

bool Recovery::is_due() {
  if (is_due_ || context_.folder.is_new() || context_.folder.is_loading()) return is_due_;
  if (context_.options.decode.follow && Clock::now() < next_look_) return false;
  next_look_ = Clock::now() + kLookInterval;
  return is_due_ = has_work();
}

}  // namespace walsift
