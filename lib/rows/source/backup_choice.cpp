#include "rows/source/backup_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/option_names.h"
#include "redo/backup/base_backup.h"
#include "storage/backup/named_backups.h"
#include "storage/repository/repository.h"
#include "wal/range/moment.h"

namespace walsift {
namespace {

constexpr std::size_t kLabelsShown = 10;

Lsn last_byte_of(const BackupEntry& entry) {
  return entry.stop && *entry.stop > entry.start ? Lsn{entry.stop->value - 1} : entry.start;
}

std::string choice_text(const BackupEntry& entry, const std::string& remark) {
  return fmt::format("reading the {}{}backup {}, which started at {}{}{}{}", entry.tool,
                     entry.tool.empty() ? "" : " ", entry.label, entry.start.text(),
                     entry.start_time.empty() ? "" : " (" + entry.start_time + ')',
                     remark.empty() ? "" : "; ", remark);
}

Lsn last_unbroken_start(const WalSource& wal) {
  return wal.archive.unbroken_since(wal.lineage, Lsn{wal.archive.end(wal.lineage).value - 1});
}

// With no moment to go by, a backup that is older than the choice would have given a longer range.
bool would_suit(const BackupEntry& entry, std::optional<Lsn> needed, bool has_choice, Lsn unbroken) {
  return needed ? entry.start <= *needed : has_choice && entry.start >= unbroken;
}

}  // namespace

BackupNeed BackupNeed::of(const DecodeOptions& options) {
  const CommitRange& range = options.range;
  if (options.resume) return {.lsn = options.resume->next, .resumes = true};
  if (range.start || range.since || !options.initial_load)
    return {range.start, range.since, options.initial_load};
  if (range.until && !range.end) return {.time = range.until, .loads_rows = true};
  return {.lsn = range.end.value_or(kMaxLsn), .loads_rows = true};
}

// Commands that can do without names must not fail for a damaged list of backups, which `verify` reports.
bool has_source(const SourceOptions& source, const Archive& archive) try {
  return source.given() || std::ranges::any_of(repository_backups(archive),
                                               [](const BackupEntry& entry) { return !entry.refusal; });
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  return false;
}

std::vector<BackupEntry> BackupChoice::candidates() const {
  const BackupOptions& options = source_.backups;
  return options.paths.empty() ? repository_backups(wal_.archive)
                               : list_named_backups(options.paths, wal_.archive.patience());
}

std::optional<Error> BackupChoice::obstacle_to(const BackupEntry& entry) const {
  if (entry.refusal) return entry.refusal;
  if (const auto fault = faults_.find(entry.label); fault != faults_.end())
    return Error(fmt::format("the backup {} cannot be read: {}", entry.label, fault->second.summary()));
  const Lsn last = last_byte_of(entry);
  if (wal_.lineage.timeline_at(entry.start) != entry.timeline ||
      wal_.lineage.timeline_at(last) != entry.timeline) {
    return Error(fmt::format("the backup {} is of timeline {}, and no part of the history of timeline {}",
                             entry.label, entry.timeline, wal_.lineage.tip()),
                 worded("Use another backup, or pass <timeline> {}.", entry.timeline));
  }
  // One that the user names may have its own WAL, and that of a stopped server needs none. A salvage does
  // without.
  if (!entry.stop || need_.use.losses != nullptr) return std::nullopt;
  for (const Lsn lsn : {entry.start, last}) {
    if (!wal_.archive.find_segment(wal_.lineage, lsn).copies.empty()) continue;
    return Error(fmt::format("the backup {} needs segment {}, which the archive lacks", entry.label,
                             wal_.segment_name(lsn)),
                 "Wait until the server has archived it, or use another backup.");
  }
  return std::nullopt;
}

Lsn BackupChoice::end_of(const BackupEntry& entry) const {
  return entry.stop ? *entry.stop : BaseBackup(entry.open(), &wal_.archive, wal_.pool, wal_.memory).end();
}

bool BackupChoice::ends_by(const BackupEntry& entry, Lsn lsn) const {
  if (entry.stop) return *entry.stop <= lsn;
  if (entry.start > lsn || lsn == kMaxLsn) return entry.start <= lsn;
  return end_of(entry) <= lsn;
}

// The tools' own times are too coarse, and are those of another machine's clock.
std::optional<Lsn> BackupChoice::needed_lsn() const {
  if (!need_.time) return need_.lsn;
  try {
    WalIndex wal_index(wal_, FullXid{});
    return std::max(need_.lsn.value_or(Lsn{}), seek_moment(*need_.time, wal_, wal_index).lsn);
  } catch (const WalError& damage) {
    return std::max(need_.lsn.value_or(Lsn{}), damage.lsn);  // the run reports it, if it matters
  }
}

BackupEntry BackupChoice::named(const std::vector<BackupEntry>& all) const {
  const std::string& label = source_.backups.label;
  const auto found = std::ranges::find(all, label, &BackupEntry::label);
  if (found != all.end()) {
    if (const std::optional<Error> obstacle = obstacle_to(*found)) throw Error(*obstacle);
    return *found;
  }
  std::vector<std::string> labels;
  for (const BackupEntry& entry : all | std::views::reverse | std::views::take(kLabelsShown))
    labels.push_back(entry.label);
  throw UsageError(fmt::format("this cluster has no finished backup with the label \"{}\"", label),
                   labels.empty()
                       ? worded("<backup> names one in a repository of pgBackRest, WAL-G or Barman.")
                       : fmt::format("The newest are {}.", fmt::join(labels, ", ")));
}

void BackupChoice::remark_once(std::string remark) {
  if (remark_.empty()) remark_ = std::move(remark);
}

BackupEntry BackupChoice::best_of(const std::vector<BackupEntry>& all) {
  if (all.empty()) {
    throw Error("the repository has no finished backup of this cluster",
                worded("Take one. Until then, <dsn> DSN or <catalog> FILE gives the tables' definitions."));
  }
  const std::optional<Lsn> needed = all.size() > 1 ? needed_lsn() : std::nullopt;
  const BackupEntry* oldest = nullptr;
  std::optional<Error> newest_obstacle;
  const Lsn unbroken = needed || all.size() == 1 ? Lsn{} : last_unbroken_start(wal_);
  for (const BackupEntry& entry : std::views::reverse(all)) {
    if (const std::optional<Error> obstacle = obstacle_to(entry)) {
      if (!newest_obstacle) newest_obstacle = obstacle;
      if (would_suit(entry, needed, oldest != nullptr, unbroken) || entry.label == opened_)
        remark_once(obstacle->summary());
      continue;
    }
    if (needed && ends_by(entry, *needed)) return entry;
    if (oldest != nullptr && entry.start < unbroken) {
      remark_once(fmt::format("the WAL from older ones is broken before {}", unbroken.text()));
      break;
    }
    oldest = &entry;
    if (!needed) remark_.clear();
  }
  if (oldest == nullptr) throw Error(newest_obstacle.value());
  return *oldest;
}

void BackupChoice::choose() {
  if (is_settled_) return;
  chosen_.reset();
  failure_.reset();
  remark_.clear();
  try {
    const std::vector<BackupEntry> all = candidates();
    // A run that goes on outlives the backup that a label names.
    const std::string& label = source_.backups.label;
    const bool has_expired = need_.resumes && (faults_.contains(label) ||
                                               std::ranges::count(all, label, &BackupEntry::label) == 0);
    if (!label.empty() && !has_expired) {
      chosen_ = named(all);
    } else {
      chosen_ = source_.backups.paths.size() == 1 ? all.front() : best_of(all);
    }
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    if (!source_.backups.paths.empty() || (source_.backups.given() && !need_.resumes)) throw;
    failure_ = error;
  }
  is_settled_ = true;
}

bool BackupChoice::exists() {
  if (!source_.backups.paths.empty()) return true;
  if (!source_.backups.given() && wal_.archive.repositories().empty()) return false;
  choose();
  return chosen_ || (is_required() && !need_.resumes);
}

std::shared_ptr<const Backup> BackupChoice::open() {
  choose();
  if (!chosen_) throw Error(failure_.value());
  const BackupOptions& options = source_.backups;
  if (options.on_choice && options.paths.size() != 1) options.on_choice(choice_text(*chosen_, remark_));
  opened_ = chosen_->label;
  return chosen_->open();
}

Lsn BackupChoice::end() {
  choose();
  if (!chosen_) throw Error(failure_.value());
  return end_of(*chosen_);
}

void BackupChoice::look_again() {
  for (const auto& repository : wal_.archive.repositories()) repository->forget_backups();
  is_settled_ = false;
}

void BackupChoice::move_on(Lsn lsn) {
  if (!source_.backups.paths.empty()) return;
  need_ = {.lsn = lsn, .resumes = true};
  look_again();
}

// A backup that another part of the run has opened is known only by its start.
bool BackupChoice::is_outdated(Lsn start) {
  if (!opened_ && !need_.resumes) return false;
  choose();
  return opened_ ? !chosen_ || chosen_->label != *opened_ : chosen_ && chosen_->start != start;
}

bool BackupChoice::pass_over(const Error& fault) {
  const BackupOptions& options = source_.backups;
  if (!options.paths.empty() || (!need_.resumes && (!opened_ || !options.label.empty()))) return false;
  if (!faults_.emplace(opened_.value_or(""), fault).second) return false;
  look_again();
  choose();
  return chosen_.has_value();
}

}  // namespace walsift
