#include "inspect/txns/rehearsal.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/file.h"
#include "rows/cluster/decode_databases.h"
#include "rows/source/snapshot_source.h"
#include "sink/text/script/script.h"

namespace walsift {
namespace {

constexpr std::size_t kRehearsalMemory = std::size_t{128} << 20;
constexpr std::uint64_t kShortestStretch = std::uint64_t{256} << 20;
constexpr int kMaxBrokenPasses = 20;

std::string refusal_text(const Error& error) {
  return std::string(trim(fmt::format("`walsift rows` would stop: {}. {}", error.cause(), error.remedy())));
}

// Whole rows of known types always make a script.
bool may_be_refused(const Change& change) {
  return change.has_unknown || (!change.has_before() && change.op != Op::kInsert) ||
         std::ranges::any_of(change.table->columns,
                             [](const Column& column) { return find_opaque(*column.type) != nullptr; });
}

// Makes a script of each transaction's changes that may be refused, and keeps only the refusals.
class RehearsingSink final : public ChangeSink {
 public:
  explicit RehearsingSink(std::map<Lsn, std::string>& obstacles) : obstacles_(obstacles) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override {
    for (const Change& change : batch->changes) {
      if (change.commit.lsn != commit_) end_transaction();
      commit_ = change.commit.lsn;
      if (change.op == Op::kGap && change.commit.xid == Xid{}) first_gap_ = std::min(first_gap_, commit_);
      if (may_be_refused(change) && !obstacles_.contains(commit_)) attempt([&] { take(*batch, change); });
    }
  }

  void save(const ResumePoint& point) override {
    end_transaction();
    done_ = point.next;
  }

  // A gap that is no transaction's is told once a run, so it may hold for the later commits too.
  Lsn done() const { return first_gap_ < done_ ? first_gap_ + 1 : done_; }

 private:
  void take(const ChangeBatch& batch, const Change& change) {
    const auto alone = std::make_shared<ChangeBatch>();
    const auto values = std::span(batch.toast_values).subspan(change.first_toast, change.toast_count);
    alone->toast_values.assign(values.begin(), values.end());
    alone->changes.emplace_back(change).first_toast = 0;
    if (!script_) script_.emplace(ChangeChoice{.filter = TableFilter()}, ScriptOptions{.undo = true});
    script_->consume(alone);
  }

  void end_transaction() {
    DecodeSummary unused;
    if (script_) attempt([&] { script_->write(nowhere_, unused); });
    script_.reset();
  }

  void attempt(const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      obstacles_.try_emplace(commit_, refusal_text(error));
    }
  }

  std::map<Lsn, std::string>& obstacles_;
  std::optional<ScriptSink> script_;
  File nowhere_ = File::create("/dev/null");
  Lsn commit_, done_;
  Lsn first_gap_ = kMaxLsn;
};

}  // namespace

UndoRehearsal::UndoRehearsal(Archive& archive, const SourceOptions& source, DatabaseChoice databases,
                             std::optional<Timeline> timeline, Lsn end, ThreadPool& pool)
    : archive_(archive),
      options_{.source = source, .range = {.timeline = timeline}, .memory = kRehearsalMemory},
      databases_(std::move(databases)),
      end_(end),
      pool_(pool) {
  options_.source.money_as_in_c = true;
}

std::string UndoRehearsal::obstacle(Lsn commit) {
  if (options_.source.has_snapshot() && !can_reload_snapshot(options_.source))
    return "The snapshot came through a pipe, which no later command can read. Save it to a file.";
  if (!is_rehearsed(commit)) {
    if (broken_passes_ >= kMaxBrokenPasses) return "None was tried, as many failed. Ask with --xid alone.";
    rehearse_from(commit);
  }
  const auto found = obstacles_.find(commit);
  return found != obstacles_.end() ? found->second : std::string();
}

bool UndoRehearsal::is_rehearsed(Lsn commit) const {
  const auto later = rehearsed_.upper_bound(commit);
  return later != rehearsed_.begin() && commit < std::prev(later)->second;
}

// One commit may be all that is asked for.
Lsn UndoRehearsal::end_of_pass(Lsn commit) const {
  if (rehearsed_.empty()) return commit + 1;
  const auto later = rehearsed_.upper_bound(commit);
  const std::uint64_t so_far = commit - std::min(commit, rehearsed_.begin()->first);
  return std::min({commit + std::max(kShortestStretch, 4 * so_far), end_,
                   later != rehearsed_.end() ? later->first : kMaxLsn});
}

void UndoRehearsal::rehearse_from(Lsn commit) {
  const Lsn end = end_of_pass(commit);
  options_.range.start = commit;
  options_.range.end = end;
  RehearsingSink sink(obstacles_);
  try {
    if (!databases_.patterns().empty()) {
      decode_databases(archive_, options_, databases_, pool_, sink);
    } else {
      decode_changes(archive_, options_, pool_, sink);
    }
  } catch (const Error& error) {  // also at the end of the WAL
    if (sink.done() <= commit) {
      ++broken_passes_;
      obstacles_.try_emplace(commit, refusal_text(error));
    }
  }
  rehearsed_[commit] = std::clamp(sink.done(), commit + 1, std::max(end, commit + 1));
}

}  // namespace walsift
