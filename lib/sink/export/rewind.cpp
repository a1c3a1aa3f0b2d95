#include "sink/export/rewind.h"

#include <fmt/core.h>

#include "base/human.h"
#include "base/log.h"
#include "base/memory_shares.h"
#include "sink/columnar/native.h"
#include "sink/export/abandoned_commits.h"
#include "sink/export/reload_requests.h"
#include "sink/export/restored_values.h"
#include "sink/export/saved_choices.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

class Rewind {
 public:
  Rewind(Archive& archive, ExportSink::Context& context, Lsn fork)
      : context_(context),
        manifest_(context.folder.manifest()),
        abandoned_from_(fork),
        fork_(std::min(fork, manifest_.position.next)),
        memory_(kSinkShare.of(context.options.decode.memory)),
        commits_(archive, context, fork_),
        writer_(context.folder.folder(), native_format(), commits_.filter(), context.pool, memory_ / 2,
                manifest_.last_number()),
        tables_(manifest_, writer_, context.stand_ins) {}

  void run() {
    find_layouts();
    survey();
    for (const auto& [oid, table] : manifest_.tables) {
      if (tables_.is_live(oid) && !commits_.roots().contains(oid)) retire(oid);
      // A table that is filled again passes its past on.
      const bool keeps_past =
          tables_.is_live(oid) && table.layout && table.layout->design.mode != Mode::kCurrent;
      if (reloaded_.contains(oid) ? keeps_past : touched_.contains(oid))
        tables_.add_step(oid, RewindStep{}, fork_);
    }
    // Parquet is a history, and has the earlier versions still.
    if (manifest_.settings.format == "native" && !touched_.empty()) write_rows();
    tables_.pass_names_on(fork_);
    publish();
  }

 private:
  bool is_loaded_later(const ExportedTable& table) const {
    const bool is_of_first_load = manifest_.settings.initial_load && table.loaded_at == Lsn{};
    return (is_of_first_load ? manifest_.began : table.loaded_at) > fork_ ||
           (table.set_aside && table.set_aside->since > fork_);
  }

  void find_layouts() {
    const TableChoice choice(commits_.filter(), manifest_.settings.mapping);
    for (const auto& [oid, table] : manifest_.tables) {
      const auto root = commits_.roots().find(oid);
      if (root == commits_.roots().end()) continue;
      try {
        if (is_loaded_later(table)) {
          reloaded_.insert(oid);
        } else if (tables_.is_live(oid) && !table.set_aside) {
          layouts_.emplace(oid, saved_layout(choice, *root->second, table));
        }
      } catch (const UsageError&) {
        reloaded_.insert(oid);  // the options suit only what an abandoned commit made of it
      }
    }
  }

  // A layout of the manifest's may have a column that the table does not have at the fork.
  FirstImages first_images() {
    const auto find = [this](Oid root) -> const Layout* {
      const auto found = layouts_.find(root);
      if (found == layouts_.end() || reloaded_.contains(root)) return nullptr;
      const Table& table = *commits_.roots().at(root);
      const auto is_there = [&](std::size_t index) {
        return table.column(found->second.columns[index].number);
      };
      return std::ranges::all_of(found->second.key, is_there) ? &found->second : nullptr;
    };
    return {find, memory_ / 4};
  }

  void survey() {
    while (true) {
      try {
        return survey_once();
      } catch (const Interruption&) {
        throw;
      } catch (const Error& error) {
        if (commits_.do_without_backup()) continue;
        log_warning("failover", "the abandoned commits cannot be read, so all tables are loaded again: " +
                                    error.summary());
        for (const auto& [oid, root] : commits_.roots()) reloaded_.insert(oid);
        touched_.clear();
        return;
      }
    }
  }

  void survey_once() {
    FirstImages images = first_images();
    std::set<Oid> lacking;
    values_.clear();
    std::size_t held = 0;
    commits_.read(images, [&](const ChangeBatch* batch, const std::shared_ptr<ChangeBatch>& undone) {
      if (batch == nullptr) return;
      const auto note = [&](const Change& change, const auto& in_values) {
        const Oid root = change.table->root().oid;
        if (lacking.contains(root)) return;
        RestoredValues& values = values_[root];
        held -= values.memory();
        in_values(values);
        if (change.has_unknown || held + values.memory() > memory_ / 4) {
          lacking.insert(root);
          values_.erase(root);
        } else {
          held += values.memory();
        }
      };
      for (const Change& change : batch->changes) {
        if (change.has_after()) note(change, [&](RestoredValues& values) { values.note_change(change); });
      }
      for (const Change& change : undone->changes) {
        touched_.insert(change.table->root().oid);
        note(change, [&](RestoredValues& values) { values.note_undoing(*undone, change); });
      }
    });
    for (const auto& [oid, root] : commits_.roots()) {
      if (images.is_upset(oid) || lacking.contains(oid)) reloaded_.insert(oid);
    }
  }

  void retire(Oid table) {
    tables_.retire(table, true, fork_);
    tables_.drop_bindings(table);
  }

  // An abandoned row may have replaced a marker in a merge, and so hides an older version in another part.
  // The undoing of its key's first change writes that marker again, unless the row has moved or entered a
  // filter.
  bool needs_all_markers(const Table& table) {
    const Oid root = table.root().oid;
    if (!layouts_.contains(root) || reloaded_.contains(root)) return false;
    const auto [known, is_new] = wandering_.try_emplace(table.oid);
    if (is_new)
      known->second = !layouts_.at(root).design.placing.empty() || commits_.filter().plan(table).filter;
    return known->second;
  }

  // Their `_seq` is above that of any commit which may lie just before the fork, and a row's above a
  // marker's.
  void write_rows() {
    constexpr std::uint64_t kPastTheCommit = std::uint64_t{1} << 45;
    std::erase_if(layouts_, [](const auto& each) { return each.second.design.mode == Mode::kHistory; });
    for (const auto& [oid, layout] : layouts_) tables_.set_layout(oid, layout);
    FirstImages images = first_images();
    std::map<Oid, std::shared_ptr<const Plan>> plans;
    commits_.read(images, [&](const ChangeBatch* batch, const std::shared_ptr<ChangeBatch>& undone) {
      if (batch == nullptr) return writer_.finish_conversions();
      for (const Change& change : batch->changes) {
        if (!change.has_after() || !needs_all_markers(*change.table)) continue;
        Change& marker = undone->changes.emplace_back(change);
        marker.op = Op::kDelete;
        std::swap(marker.before, marker.after);
        std::swap(marker.old_tid, marker.new_tid);
      }
      for (Change& change : undone->changes) {
        change.commit.lsn = Lsn{fork_.value - 1};
        change.lsn = change.commit.lsn + (change.op == Op::kDelete ? kPastTheCommit - 1 : kPastTheCommit);
      }
      writer_.begin_batch(undone);
      for (std::size_t i = 0; i < undone->changes.size(); ++i) {
        const Table& table = *undone->changes[i].table;
        std::shared_ptr<const Plan>& plan = plans[table.oid];
        if (!plan || plan->table.get() != &table) {
          Plan undoing(shared_table(*undone, table), tables_.destination(table.root().oid));
          undoing.undoes = true;
          plan = std::make_shared<const Plan>(std::move(undoing));
        }
        writer_.add_rows(plan, i, i + 1);
      }
      writer_.end_batch();
    });
  }

  // Nothing may claim a moment that the new timeline does not have.
  std::vector<ExportedTable> changed_tables() {
    std::map<Oid, ExportedTable> changed;
    for (const auto& [oid, table] : manifest_.tables) {
      if (table.loaded_at > fork_ || table.set_aside) changed[oid] = table;
    }
    for (ExportedTable& table : tables_.take_changes()) changed[table.oid] = std::move(table);
    std::vector<ExportedTable> tables;
    for (auto& [oid, table] : changed) {
      if (table.loaded_at > fork_) {
        table.loaded_at = table.reloaded_from = {};
        table.loaded_timeline = 0;
      }
      if (!commits_.roots().contains(oid)) table.set_aside.reset();
      if (table.set_aside) {
        table.set_aside->since = std::min(table.set_aside->since, fork_);
        table.set_aside->refused = std::min(table.set_aside->refused, Lsn{fork_.value - 1});
      }
      tables.push_back(std::move(table));
    }
    return tables;
  }

  // A crash before the checkpoint leaves requests that the next run would make again.
  void publish() {
    const Folder& folder = context_.folder.folder();
    BatchWriter::Staged staged = writer_.flush();
    tables_.note_rows(staged);
    for (const Oid oid : reloaded_) {
      const Table& root = *commits_.roots().at(oid);
      tables_.note_bindings(root);
      const std::string cause = "a failover has abandoned changes to it";
      if (root.logged || root.kind == 'p') {
        request_reload(folder, oid, cause);
      } else if (tables_.is_live(oid)) {
        tables_.set_aside(
            oid, SetAside{.since = fork_, .refused = Lsn{fork_.value - 1}, .cause = cause, .unlogged = true});
      }
    }
    const std::shared_ptr<ChosenValues> choice = commits_.chosen_values();
    LargeValues store({folder.internal(), choice.get(), manifest_.position.next}, memory_ / 4);
    store.forget_logged_since(fork_);
    RowValues values(store, choice.get(), [](LocalFile /*file*/) { return false; });
    for (const auto& [oid, restored] : values_) {
      if (commits_.catalog() != nullptr && !reloaded_.contains(oid))
        restored.apply(*commits_.catalog(), values);
    }
    store.sync(fork_);
    log_warning(
        "failover",
        fmt::format("timeline {} abandons the commits from {} to {}: {} put back, {} to be loaded again",
                    context_.options.decode.range.timeline.value(), abandoned_from_.text(),
                    manifest_.reach().next.text(), count_text(touched_count(), "table"),
                    count_text(reloaded_.size())));
    context_.folder.commit({.tables = changed_tables(),
                            .bindings = tables_.take_bindings(),
                            .entries = std::move(staged.entries)},
                           &commits_.point());
    store.release();
    context_.status.counts.add(staged.counts);
  }

  std::size_t touched_count() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(touched_, [this](Oid oid) { return !reloaded_.contains(oid); }));
  }

  ExportSink::Context& context_;
  const Manifest& manifest_;
  const Lsn abandoned_from_;
  const Lsn fork_;  // or the position, if only tables that were loaded ahead of it have passed the fork
  const std::size_t memory_;
  AbandonedCommits commits_;
  BatchWriter writer_;
  TableRegister tables_;

  std::map<Oid, Layout> layouts_;
  std::set<Oid> touched_, reloaded_;
  std::map<Oid, bool> wandering_;  // what `needs_all_markers` has said, by table or partition
  std::map<Oid, RestoredValues> values_;
};

}  // namespace

void rewind_to_fork(Archive& archive, ExportSink::Context& context) {
  const Manifest& manifest = context.folder.manifest();
  const std::optional<Timeline> meant = context.options.decode.range.timeline;
  if (!meant || archive.identity().system_id != manifest.source.system_id) return;
  const Lineage lineage = archive.lineage(meant);
  const Reach reach = manifest.reach();
  if (*meant <= reach.timeline || lineage.timeline_at(Lsn{reach.next.value - 1}) == reach.timeline) return;
  Rewind(archive, context, lineage.fork_from(archive.lineage(reach.timeline))).run();
  context.folder.tidy();
}

}  // namespace walsift
