#include "sink/compare/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/memory_shares.h"
#include "base/option_names.h"
#include "rows/source/backup_choice.h"
#include "sink/compare/loaded_position.h"
#include "sink/compare/table_task.h"
#include "sink/export/resumption.h"
#include "sink/export/saved_choices.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;
using Tasks = std::map<Oid, TableTask>;

// An answer of ClickHouse's may have 64 MB.
constexpr std::size_t kLongestList = 1'500'000, kShortestList = 10'000;
constexpr auto kStreamingDelay = 1s, kArchivingDelay = 60s;

DecodeOptions from_position(const Archive& archive, const DecodeOptions& options, const TableFilter& filter,
                            const LoadedPosition& position) {
  const ResumePoint& point = position.point();
  if (archive.lineage(options.range.timeline).timeline_at(Lsn{point.next.value - 1}) != point.timeline) {
    throw Error(
        fmt::format("a failover has abandoned commits that were loaded from timeline {}", point.timeline),
        worded("If it was meant, run the replay with <timeline> first. To compare with the old "
               "history, add <timeline> {}.",
               point.timeline));
  }
  return saved_decode_options(options, filter, position.manifest(), point);
}

std::string why_not_comparable(const ExportedTable& table, const Table* root,
                               const LoadedPosition& position) {
  if (table.set_aside) return "it is set aside, as " + table.set_aside->cause;
  if (position.is_waiting(table.oid))
    return "ClickHouse has not been sent all of its batches; run the replay";
  if (table.loaded_at > position.point().next)
    return fmt::format("it was loaded as of {}, which the replay has not reached", table.loaded_at.text());
  if (root == nullptr) return "its definition at the export's position is not known for certain";
  return root->logged || root->kind == 'p' ? "" : "it is unlogged";
}

// One look at each table that is not done, all at one position.
class Round {
 public:
  Round(Archive& archive, const CompareOptions& options, ThreadPool& pool, std::deque<CopyServer>& servers)
      : archive_(archive),
        options_(options),
        pool_(pool),
        servers_(servers),
        position_(Folder(options.exported.folder), servers),
        filter_(saved_filter(options.exported, manifest())) {
    archive.refresh();
    decode_ = from_position(archive, options.exported.decode, filter_, position_);
    start_ = find_start(archive, decode_, pool);
  }

  Tasks first_tasks() {
    const std::optional<std::set<Oid>> chosen = chosen_tables();
    Tasks tasks;
    for (const auto& [oid, table] : manifest().tables) {
      if ((!table.name.empty() || table.set_aside) && (!chosen || chosen->contains(oid)))
        tasks.try_emplace(oid, table.schema + "." + table.source_name, options_.repair);
    }
    if (chosen && tasks.empty()) throw UsageError(worded("<table> names no table of the export"));
    return tasks;
  }

  void run(Tasks& tasks) {
    std::erase_if(tasks, [this](const auto& each) {
      const ExportedTable& table = manifest().tables.at(each.first);
      return !each.second.is_done() && table.name.empty() && !table.set_aside;
    });
    open_looks(tasks);
    if (looks_.empty()) return;
    SourcePass pass(archive_, decode_, filter_, pool_, looks_);
    std::optional<LiveSource> server;
    if (!decode_.source.dsn.empty()) connect(server, tasks);
    read_copy(tasks, server);
    const Lsn exported = refresh();
    const Lsn moment = server ? server->lsn() : pass.find_backup_moment();
    const Lsn end = await_wal(pass, std::max(exported, moment), server, tasks);
    pass.read_changes(end, server || moment > next());
    if (server) {
      pass.read_server(*server);
    } else {
      pass.read_backup(moment, options_.on_progress);
    }
    server.reset();
    for (auto& [oid, look] : looks_) conclude(tasks.at(oid), look);
    if (std::ranges::any_of(looks_, [](const auto& each) { return each.second.has_moved_on; }))
      await_replay(end);
  }

 private:
  const Manifest& manifest() const { return position_.manifest(); }
  Lsn next() const { return position_.point().next; }

  std::optional<std::set<Oid>> chosen_tables() {
    const TableFilter& given = options_.exported.filter;
    if (given.entries().empty() || settings_of(options_.exported).tables == manifest().settings.tables)
      return {};
    DecodeOptions options = decode_;
    options.selection = given.selection();
    std::set<Oid> roots;
    for (const auto& table : find_start(archive_, options, pool_).selected) roots.insert(table->root().oid);
    if (const auto unmatched = given.unmatched(); !unmatched.empty()) {
      throw UsageError(worded("a <table> entry is not the export's, and names no table at its position"),
                       worded("Leave out <table> to compare all tables of the export."));
    }
    return roots;
  }

  void open_looks(Tasks& tasks) {
    std::map<Oid, const Table*> roots;
    std::map<Oid, std::vector<const Table*>> relations;
    for (const auto& table : start_.selected) {
      roots[table->root().oid] = &table->root();
      if (table->kind != 'p' && table->logged) relations[table->root().oid].push_back(table.get());
    }
    const TableChoice choice(filter_, manifest().settings.mapping);
    std::uint64_t listed = 0;
    for (auto& [oid, task] : tasks) {
      if (task.is_done() || (task.wants_lists() && listed > max_rows() / 2)) continue;
      const ExportedTable& table = manifest().tables.at(oid);
      if (std::string doubt = why_not_comparable(table, roots[oid], position_); !doubt.empty()) {
        task.give_up(std::move(doubt));
        continue;
      }
      if (reads_chunks_from_server(relations[oid])) {
        task.give_up(worded("its chunks may be compressed; compare it without <dsn>"));
        continue;
      }
      listed += task.listed_rows();
      Look& look = looks_[oid];
      look.relations = std::move(relations[oid]);
      look.layout.emplace(oid, saved_layout(choice, *roots[oid], table));
    }
  }

  bool reads_chunks_from_server(std::span<const Table* const> relations) const {
    const auto is_chunk = [](const Table* table) { return table->parent && table->root().kind != 'p'; };
    return !decode_.source.dsn.empty() && std::ranges::any_of(relations, is_chunk) &&
           std::ranges::any_of(start_.tables, [](const auto& table) { return table->holds_batches; });
  }

  std::size_t max_rows() const {
    return std::clamp(kSinkShare.of(decode_.memory) / 2 / sizeof(StoredRow), kShortestList, kLongestList);
  }

  // A standby may be behind the archive.
  void connect(std::optional<LiveSource>& server, const Tasks& tasks) {
    std::vector<const Table*> locked;
    for (const auto& [oid, look] : looks_) {
      if (tasks.at(oid).wants_lists()) std::ranges::copy(look.relations, std::back_inserter(locked));
    }
    SourceIdentity identity = start_.identity;  // with the name that the database had when the export began
    if (!decode_.source.database.empty()) identity.database_name = decode_.source.database;
    const auto began = std::chrono::steady_clock::now();
    while (server.emplace(decode_.source.dsn, identity, locked).lsn() + kLongPageHeaderSize < next()) {
      if (server->timeline() != 0 || std::chrono::steady_clock::now() - began > kArchivingDelay) break;
      std::this_thread::sleep_for(kStreamingDelay);
    }
    const Timeline timeline = archive_.lineage(decode_.range.timeline).timeline_at(server->lsn());
    if (server->lsn() + kLongPageHeaderSize >= next() &&
        (server->timeline() == 0 || server->timeline() == timeline))
      return;
    throw Error(
        fmt::format(
            "the server is at {}, which does not follow from the export's position, {} on timeline {}",
            server->lsn().text(), next().text(), position_.point().timeline),
        worded("Give the current primary as <dsn>, and an archive that has its timeline."));
  }

  void read_copy(Tasks& tasks, const std::optional<LiveSource>& server) {
    for (auto& [oid, look] : looks_) {
      try {
        read_copy(oid, tasks.at(oid), look);
        if (!server || !look.check || !tasks.at(oid).wants_lists()) continue;
        // It is in the WAL, and waits for a synchronous standby.
        for (CopyTable& shard : look.shards) {
          if (shard.has_recent_row(server->hides_sql()))
            look.failure = "the server does not show a loaded commit yet";
        }
      } catch (const ClickHouseError& error) {
        if (error.code() == 0) throw;
        look.failure = error.summary();
      }
    }
  }

  void read_copy(Oid oid, TableTask& task, Look& look) {
    const ComparedLayout& layout = look.layout.value();
    TableDefinition wanted = TableDefinition::plain(layout.layout, owner_comment(manifest().source, oid));
    wanted.stamp = fmt::format("Made by entry {}{}{}.", position_.last_entry(), kHolderLabel, manifest().id);
    for (CopyServer& server : servers_) {
      const CopyTable& shard =
          look.shards.emplace_back(server, manifest().tables.at(oid).name, layout, wanted, next());
      if (!shard.holder().empty() && shard.holder() != manifest().id)
        look.failure = fmt::format("another export, with the id {}, has taken it over", shard.holder());
    }
    if (std::ranges::any_of(look.shards, [](const CopyTable& shard) { return !shard.defects().empty(); }))
      return;
    const auto may_write = [this, &look] {
      refresh();
      return !look.has_moved_on;
    };
    look.check.emplace(
        look.shards, layout,
        TableCheck::Setup{task.next_buckets(max_rows()), max_rows(), options_.repair, may_write});
    if (look.check->overflows()) look.failure = "its lists were cut short";
  }

  Lsn refresh() {
    const Lsn exported = position_.refresh();
    for (auto& [oid, look] : looks_) {
      look.has_moved_on |= position_.has_step(oid);
      look.has_moved_on |= look.check && look.check->has_too_many_later_rows() && exported > next();
    }
    return exported;
  }

  // Digests that are equal need no more WAL. A difference counts only if no commit since explains it.
  Lsn await_wal(SourcePass& pass, Lsn wanted, std::optional<LiveSource>& server, const Tasks& tasks) {
    if (!server) {
      archive_.refresh();
      return wanted;
    }
    const auto lists = [&](const auto& each) { return tasks.at(each.first).wants_lists(); };
    const auto began = std::chrono::steady_clock::now();
    for (bool has_switched = false;; std::this_thread::sleep_for(100ms)) {
      const Lsn end = pass.readable_end(wanted);
      if (end == wanted || std::ranges::none_of(looks_, lists)) return end;
      const auto waited = std::chrono::steady_clock::now() - began;
      if (waited > kStreamingDelay && !std::exchange(has_switched, true)) server->switch_wal();
      if (waited < kArchivingDelay) continue;
      for (auto& [oid, look] : looks_) {
        if (!tasks.at(oid).wants_lists()) continue;
        look.failure =
            fmt::format("it is not as on the server, whose WAL up to {} the archive lacks", wanted.text());
        look.is_hopeless = true;
      }
      return end;
    }
  }

  void conclude(TableTask& task, Look& look) {
    try {
      if (!look.check) refresh();
      if (!look.has_moved_on && look.failure.empty()) return task.conclude(look, next());
    } catch (const ClickHouseError& error) {
      if (error.code() == 0) throw;
      look.failure = error.summary();
    }
    if (look.has_moved_on) {
      task.try_again("too much was done to it after the export's position; let the replay catch up");
    } else if (look.is_hopeless) {
      task.give_up(look.failure);
    } else if (look.check && look.check->overflows()) {
      task.take_fewer_buckets();
    } else {
      task.try_again(look.failure);
    }
  }

  void await_replay(Lsn end) {
    const auto began = std::chrono::steady_clock::now();
    while (position_.refresh() < end && std::chrono::steady_clock::now() - began < kStreamingDelay)
      std::this_thread::sleep_for(20ms);
  }

  Archive& archive_;
  const CompareOptions& options_;
  ThreadPool& pool_;
  std::deque<CopyServer>& servers_;
  LoadedPosition position_;
  const TableFilter filter_;
  DecodeOptions decode_;
  DecodeStart start_;
  SourcePass::Looks looks_;
};

}  // namespace

std::vector<TableResult> compare_copy(Archive& archive, const CompareOptions& options, ThreadPool& pool) {
  const SourceOptions& source = options.exported.decode.source;
  if (source.dsn.empty() && !has_source({.backups = source.backups}, archive)) {
    throw UsageError("a comparison needs the source's rows", worded("Add <base-backup> PATH, or <dsn> DSN."));
  }
  std::deque<CopyServer> servers;
  for (std::size_t i = 0; i < options.load.urls.size(); ++i) servers.emplace_back(options.load.for_shard(i));
  std::optional<Tasks> tasks;
  while (!tasks || !std::ranges::all_of(*tasks, [](const auto& each) { return each.second.is_done(); })) {
    Round round(archive, options, pool, servers);
    if (!tasks) tasks = round.first_tasks();
    round.run(*tasks);
  }
  std::vector<TableResult> results;
  for (const auto& [oid, task] : *tasks) results.push_back(task.result());
  std::ranges::sort(results, {}, &TableResult::name);
  return results;
}

}  // namespace walsift
