#include "sink/compare/source_pass.h"

#include "base/memory_shares.h"
#include "rows/source/backup_choice.h"
#include "rows/source/sources.h"

namespace walsift {
namespace {

class ForwardingSink final : public ChangeSink {
 public:
  ForwardingSink(LiveSource::Take take, std::function<bool()> seeks_values,
                 SourcePass::Progress progress = {})
      : take_(std::move(take)), seeks_values_(std::move(seeks_values)), progress_(std::move(progress)) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override { take_(batch); }
  bool misses_unknowns(const ChangeBatch& /*batch*/, const Change& /*change*/) override {
    return seeks_values_();
  }
  void load_progress(std::uint64_t done, std::uint64_t total) override {
    if (progress_) progress_(done, total);
  }

 private:
  LiveSource::Take take_;
  std::function<bool()> seeks_values_;
  SourcePass::Progress progress_;
};

WalSource wal_of(const Archive& archive, const DecodeOptions& options, ThreadPool& pool) {
  return {archive, archive.lineage(options.range.timeline), pool, kPassShare.of(options.memory)};
}

}  // namespace

SourcePass::SourcePass(Archive& archive, DecodeOptions options, TableFilter filter, ThreadPool& pool,
                       Looks& looks)
    : archive_(archive),
      options_(std::move(options)),
      filter_(std::move(filter)),
      pool_(pool),
      looks_(looks) {}

Lsn SourcePass::find_backup_moment() {
  const Lsn position = options_.resume.value().next;
  const WalSource wal = wal_of(archive_, options_, pool_);
  return std::max(position, BackupChoice(options_.source, wal, {.lsn = position, .loads_rows = true}).end());
}

Lsn SourcePass::readable_end(Lsn end) {
  archive_.refresh();
  const WalSource wal = wal_of(archive_, options_, pool_);
  const ResumePoint& point = options_.resume.value();
  if (end <= point.next) return end;
  const Lsn last = std::min(end, archive_.end(wal.lineage));
  const Lsn start{last.value - std::min(last - point.restart, std::uint64_t{1} << 20)};
  RecordReader reader(archive_, {.lineage = wal.lineage, .start = start, .end = end, .memory = 0}, pool_);
  while (reader.next()) continue;
  return end <= reader.position() + kLongPageHeaderSize ? end : std::max(reader.position(), point.next);
}

Look* SourcePass::open_look(Oid root) {
  const auto found = looks_.find(root);
  if (found == looks_.end()) return nullptr;
  Look& look = found->second;
  return look.check && !look.has_moved_on && look.failure.empty() ? &look : nullptr;
}

// ClickHouse may refuse a question about one table, which is no reason to give up the others.
RowHasher SourcePass::hasher(std::function<void(TableCheck&, const HashedRows&)> take) {
  const auto find = [this](Oid root) {
    const Look* const look = open_look(root);
    return look != nullptr ? &look->layout.value() : nullptr;
  };
  const auto give = [this, take = std::move(take)](const HashedRows& rows) {
    Look* const look = open_look(rows.of->destination->oid);
    try {
      if (look != nullptr) take(look->check.value(), rows);
    } catch (const ClickHouseError& error) {
      if (error.code() == 0) throw;
      look->failure = error.summary();
    }
  };
  return {filter_, pool_, kSinkShare.of(options_.memory) / 4, find, give};
}

DecodeOptions SourcePass::for_open_looks() {
  DecodeOptions options = options_;
  std::set<Oid> roots;
  for (const auto& [oid, look] : looks_) {
    if (open_look(oid) != nullptr) roots.insert(oid);
  }
  options.selection.literal_count.reset();
  options.selection.admits = [roots, admits = options.selection.admits](const Table& table) {
    return roots.contains(table.root().oid) && (!admits || admits(table));
  };
  return options;
}

// A config may still name the backup of the first load, whose WAL is long gone. The server's rows need none.
bool SourcePass::has_backup_for_values() {
  if (has_backup_for_values_) return *has_backup_for_values_;
  bool has_one = has_source({.backups = options_.source.backups}, archive_);
  if (has_one && !options_.source.dsn.empty()) {
    const SourceOptions quiet = unannounced(options_.source);
    const WalSource wal = wal_of(archive_, options_, pool_);
    try {
      Sources(quiet, wal, BackupNeed::of(options_)).backup();
    } catch (const Error&) {
      has_one = false;
    }
  }
  return has_backup_for_values_.emplace(has_one);
}

void SourcePass::read_changes(Lsn end, bool undoes) {
  if (end <= options_.resume.value().next) return;
  DecodeOptions options = options_;
  options.range.end = end;
  FirstImages images(
      [&](Oid root) {
        const Look* const look = open_look(root);
        return undoes && look != nullptr ? &look->layout.value().layout : nullptr;
      },
      kSinkShare.of(options_.memory) / 2);
  RowHasher changes = hasher(&TableCheck::take_changes), firsts = hasher(&TableCheck::take_first_images);
  std::size_t upset = 0;
  const auto take = [&](const std::shared_ptr<const ChangeBatch>& batch) {
    const auto undone = images.undo(batch);
    if (std::exchange(upset, images.upsets()) != images.upsets()) {
      for (auto& [oid, look] : looks_) look.has_moved_on |= images.is_upset(oid);
    }
    changes.add(batch);
    firsts.add(undone);
  };
  ForwardingSink sink(take, [this] { return has_backup_for_values(); });
  decode_changes(archive_, options, pool_, sink);
  changes.finish();
  firsts.finish();
}

void SourcePass::read_backup(Lsn moment, const Progress& progress) {
  if (std::ranges::none_of(looks_, [this](const auto& each) { return open_look(each.first) != nullptr; }))
    return;
  DecodeOptions options = for_open_looks();
  const bool are_later = moment > std::exchange(options.resume, {}).value().next;
  options.initial_load = true;
  options.loaded_at.clear();
  options.range.start = options.range.end = moment;
  RowHasher rows =
      hasher([are_later](TableCheck& check, const HashedRows& each) { check.take_rows(each, are_later); });
  const auto take = [&](const std::shared_ptr<const ChangeBatch>& batch) {
    for (const Change& change : batch->changes) {
      Look* const look =
          change.op == Op::kGap && change.table != nullptr ? open_look(change.table->root().oid) : nullptr;
      if (look == nullptr) continue;
      look->failure = change.notice->reason;
      look->is_hopeless = true;
    }
    rows.add(batch);
  };
  ForwardingSink sink(take, [] { return true; }, progress);
  decode_changes(archive_, options, pool_, sink);
  rows.finish();
}

void SourcePass::read_server(LiveSource& server) {
  for (auto& [oid, look] : looks_) {
    if (open_look(oid) == nullptr) continue;
    try {
      RowHasher rows = hasher([](TableCheck& check, const HashedRows& each) { check.take_rows(each, true); });
      for (const Table* const relation : look.relations)
        server.read(*relation, look.layout.value().layout, filter_,
                    [&](const auto& batch) { rows.add(batch); });
      rows.finish();
    } catch (const ClickHouseError&) {
      throw;
    } catch (const Error& error) {
      look.failure = error.summary();
    }
  }
}

}  // namespace walsift
