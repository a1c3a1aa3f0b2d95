// What a loader does about tables that lack rows: those that ClickHouse has lost, and those that the export
// has set aside.

#include <fmt/core.h>

#include <algorithm>

#include "sink/clickhouse/loader.h"
#include "sink/clickhouse/replacement.h"
#include "sink/clickhouse/sql.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

constexpr std::string_view kAsideMark = "walsift: set aside";
constexpr const char* kTableIsGone = "its table is gone from ClickHouse";

bool moves_or_drops(const Entry& entry) {
  return std::holds_alternative<RenameStep>(entry.action) || std::holds_alternative<DropStep>(entry.action);
}

bool has_create(std::span<const Entry> entries, Oid table) {
  return std::ranges::any_of(entries, [table](const Entry& entry) {
    return entry.oid == table && std::holds_alternative<CreateStep>(entry.action);
  });
}

enum class Fate : std::uint8_t { kStay, kReplaced, kPassedOn };

// What the `later` entries do with the rows that a batch has put in its table.
Fate fate_of_rows(const Entry& batch, std::span<const Entry> later) {
  std::string name = batch.table;
  for (const Entry& entry : later) {
    const auto* const copy = std::get_if<CopyStep>(&entry.action);
    if (copy != nullptr && copy->from == name) return Fate::kPassedOn;
    if (entry.oid != batch.oid) continue;
    if (const auto* const rename = std::get_if<RenameStep>(&entry.action)) name = rename->to;
    if (std::holds_alternative<DropStep>(entry.action)) return Fate::kPassedOn;
    const auto* const create = std::get_if<CreateStep>(&entry.action);
    if (create != nullptr && create->replaces && create->layout.design.mode == Mode::kCurrent)
      return Fate::kReplaced;
  }
  return Fate::kStay;
}

}  // namespace

// The request is durable before an entry is passed over. A later run finds the loss in the same way.
void Loader::give_up(Oid table, const std::string& name, const std::string& cause) {
  lost_.insert(table);
  if (!awaits_create(table)) ask_for_reload(table, name, cause);
}

bool Loader::awaits_create(Oid table) { return has_create(manifest().after(done_.entry), table); }

void Loader::ask_for_reload(Oid table, const std::string& name, const std::string& cause) {
  const auto record = manifest().tables.find(table);
  if (record == manifest().tables.end() || record->second.name.empty() || record->second.set_aside) return;
  const auto asks_it = [&](const ReloadRequest& each) { return each.table == table && each.is_plain(); };
  if (std::ranges::none_of(reload_requests(folder_), asks_it)) {
    // An earlier request may have been answered since the manifest was read.
    if (has_create(ManifestReader(folder_).manifest().after(manifest().last_number()), table)) return;
    request_reload(folder_, table, cause);
  }
  if (options_.on_warning) {
    options_.on_warning(fmt::format("{}: {}, so the export is asked to load it again from backup and WAL",
                                    options_.target.table(name), cause));
  }
}

std::string Loader::loss_at(const Entry& entry) {
  if (std::holds_alternative<CreateStep>(entry.action)) return {};
  const std::optional<TableDefinition> live = tables_.find(entry.table);
  if (!live) return kTableIsGone;
  if (entry.follows_refill() && live->awaits_draft && !context_of(entry).has_draft &&
      done_.statement != LedgerPosition::kSwapping)
    return "the table in which it was being filled again is gone from ClickHouse";
  const auto* const copy = std::get_if<CopyStep>(&entry.action);
  if (copy != nullptr && !tables_.find(copy->from)) return "the table that had its new partition is gone";
  return {};
}

bool Loader::finds_loss(const Error& error) {
  const auto* const refusal = dynamic_cast<const ClickHouseError*>(&error);
  if (!read_at_ || (refusal != nullptr && refusal->code() != ClickHouseError::kUnknownTable)) return false;
  tables_.forget();
  const std::size_t known = lost_.size();
  std::set<Oid> seen = lost_;
  const std::span<const Entry> waiting = manifest().after(done_.entry);
  for (const Entry& entry : waiting) {
    if (entry.batch() == nullptr && &entry != &waiting.front()) break;
    const std::string cause = seen.insert(entry.oid).second ? loss_at(entry) : "";
    if (cause == kTableIsGone && std::holds_alternative<AlterStep>(entry.action)) {
      Replacement rebuild(context_of(entry));  // which has just failed
      rebuild.drop(rebuild.spare());
      run_observed(rebuild.take());
    }
    if (!cause.empty()) give_up(entry.oid, entry.table, cause);
    if (entry.batch() == nullptr) break;
  }
  return lost_.size() > known;
}

bool Loader::passes_over(const Entry& entry) {
  if (done_.statement == LedgerPosition::kExcused && !lost_.contains(entry.oid))
    give_up(entry.oid, entry.table, "it was gone while rows moved between the shards");
  if (lost_.empty()) return false;
  if (std::holds_alternative<CreateStep>(entry.action)) lost_.erase(entry.oid);
  if (std::holds_alternative<CopyStep>(entry.action) && !lost_.contains(entry.oid)) {
    const std::string& from = std::get<CopyStep>(entry.action).from;
    const std::optional<TableDefinition> donor = tables_.find(from);
    if (!donor || donor->awaits_draft) give_up(entry.oid, entry.table, "its new partition's rows are gone");
  }
  // What is left of the table keeps to its names.
  return lost_.contains(entry.oid) && !(moves_or_drops(entry) && tables_.find(entry.table));
}

// The table's other entries are applied as usual, so a later run need not know of this.
bool Loader::does_without(const BatchMismatch& mismatch) {
  const Entry* const batch = manifest().find(mismatch.number());
  if (batch == nullptr || !mismatch.is_spoilt()) return false;
  const Fate fate = fate_of_rows(*batch, manifest().after(batch->number));
  if (fate == Fate::kStay && options_.runs_with_export) {
    ask_for_reload(batch->oid, batch->table, "a batch of it is gone or damaged");
  } else if (fate != Fate::kReplaced) {
    return false;
  }
  spoilt_.insert(batch->number);
  return true;
}

// Only once all is loaded do the manifest's tables say what ClickHouse should have.
void Loader::review_tables() {
  std::map<std::string, std::string> marks;
  for (const auto& [oid, table] : manifest().tables) {
    if (table.name.empty() || !table.set_aside) continue;
    marks[table.name] =
        fmt::format("{} at {}: {}", kAsideMark, table.set_aside->since.text(), table.set_aside->cause);
  }
  if (marks == marks_ && Clock::now() < next_review_) return;
  std::vector<std::string> names;
  std::vector<Oid> oids;
  for (const auto& [oid, table] : manifest().tables) {
    if (table.name.empty()) continue;
    names.push_back(table.name);
    oids.push_back(oid);
  }
  const std::vector<std::optional<std::string>> comments = tables_.comments_on_lsn(names);
  // A part of a backfill is not all that is known of its tables: a later one may have renamed them.
  const bool owns_names = !manifest().settings.start || manifest().settings.initial_load;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<std::string>& comment = comments[i];
    const std::string mark = marks.contains(names[i]) ? marks.at(names[i]) : "";
    if (!comment) {
      if (owns_names && !lost_.contains(oids[i])) give_up(oids[i], names[i], kTableIsGone);
    } else if (*comment != mark && (!mark.empty() || comment->starts_with(kAsideMark))) {
      client_.change(fmt::format("ALTER TABLE {}{} COMMENT COLUMN _lsn {}", options_.target.table(names[i]),
                                 options_.target.on_cluster(), sql::text(mark)));
    }
  }
  marks_ = std::move(marks);
  next_review_ = Clock::now() + std::chrono::seconds(10);
}

}  // namespace walsift
