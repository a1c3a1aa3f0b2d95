#include "storage/archive/restore_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "storage/archive/file_names.h"

namespace walsift {
namespace {

// Readers go over the same WAL more than once. This much of it waits for them in nameless files.
constexpr std::uint64_t kKeptBytes = std::uint64_t{1} << 30;
constexpr std::size_t kKeptFiles = 128;

constexpr int kLastOrdinaryStatus = 125;  // above it: not executable, not found, or killed
constexpr int kNotFoundStatus = 127;
constexpr const char* kImpossibleSegment = "7FFFFFFE7FFFFFFE00000001";
constexpr unsigned kAttempts = 7;
constexpr unsigned kDeliveriesOfProof = 20, kEnclosedMisses = 3;

}  // namespace

void RestoreCommand::Retry::after(const FetchError& failure) {
  std::unique_lock lock(command_.mutex_);
  const bool is_endless = command_.patience_.follow && !command_.hurried_;
  lock.unlock();
  if (++failures_ >= kAttempts && !is_endless) throw FetchError(failure);
  command_.tell(failure);
  command_.patience_.pause(pauses_.next());
}

void RestoreCommand::Retry::reset() {
  failures_ = 0;
  pauses_ = Retry(command_).pauses_;
}

RestoreCommand::RestoreCommand(std::string command, Patience patience)
    : patience_(std::move(patience)), shell_(std::move(command), patience_) {}

std::optional<FileExtent> RestoreCommand::fetch(const std::string& name) {
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      const auto kept = std::ranges::find(recent_, name, &FileExtent::path);
      if (kept != recent_.end()) return *kept;
      if (absent_.contains(name)) return std::nullopt;
    }
    if (auto file = ask(name)) return file;
    if (find_any({name})) continue;
    const std::lock_guard lock(mutex_);
    absent_.insert(name);
  }
}

std::optional<FileExtent> RestoreCommand::peek(const std::string& name) {
  const Outcome outcome = shell_.run(name);
  if (outcome.file && outcome.status == 0) {
    keep(*outcome.file);
    outage_.clear("the restore command works again");
    return outcome.file;
  }
  std::unique_lock lock(mutex_);
  const bool has_other_status = outcome.status != status_of_absence_.value_or(outcome.status);
  lock.unlock();
  if (outcome.file || outcome.status > kLastOrdinaryStatus ||
      outcome.output.find("Permission denied") != std::string::npos) {
    fail(name, outcome);
  }
  if (has_other_status) {
    reconsider_absence();
    fail(name, outcome);
  }
  lock.lock();
  last_complaint_ = outcome.output;
  if (status_of_absence_ && !wordings_.contains(outcome.wording)) {
    new_wordings_.insert(outcome.wording);
    doubted_ = true;
    ++oddities_;
  }
  return std::nullopt;
}

std::optional<FileExtent> RestoreCommand::ask(const std::string& name) {
  std::optional<FileExtent> file;
  insist([&] { file = peek(name); });
  return file;
}

void RestoreCommand::insist(const std::function<void()>& attempt) {
  for (Retry retry(*this);;) {
    try {
      return attempt();
    } catch (const FetchError& failure) {
      retry.after(failure);
    }
  }
}

void RestoreCommand::keep(const FileExtent& file) {
  const std::lock_guard lock(mutex_);
  // Old segments are pruned, so the newest is the witness.
  if (SegmentName::parse(file.path)) witness_ = std::max(witness_, file.path);
  absent_.erase(file.path);
  std::erase_if(recent_, [&](const FileExtent& kept) { return kept.path == file.path; });
  recent_.push_back(file);
  const std::uint64_t size = file.file->size();
  while (recent_.size() > 1 && (recent_.size() > kKeptFiles || recent_.size() * size > kKeptBytes)) {
    recent_.pop_front();
  }
}

void RestoreCommand::show_working() {
  std::unique_lock lock(mutex_);
  const std::string name = witness_;
  lock.unlock();
  const Outcome outcome = shell_.run(name);
  if (outcome.status != 0 || !outcome.file) fail(name, outcome);
  outage_.clear("the restore command works again");
}

void RestoreCommand::check_honest() {
  if (!ask(kImpossibleSegment)) return;
  throw Error("the restore command succeeds even for a file that does not exist",
              "Make it exit with a status other than 0 then, as a server also demands.");
}

// Tools do not agree on the status that means "no such file", so the command is asked for one. An outage may
// give a wrong answer to this too, so it is believed only if it comes twice with the witness in between.
void RestoreCommand::learn_absence() {
  const Outcome first = shell_.run(kImpossibleSegment);
  show_working();
  const Outcome second = shell_.run(kImpossibleSegment);
  if (first.status != second.status || first.status > kLastOrdinaryStatus) {
    fail(kImpossibleSegment, first.status > second.status ? first : second);
  }
  const std::lock_guard lock(mutex_);
  status_of_absence_ = first.status;
  if (first.wording == second.wording) wordings_.insert(first.wording);
}

// Two outages may have taught the wrong status, which would make every true absence a failure for good.
void RestoreCommand::reconsider_absence() {
  std::unique_lock lock(mutex_);
  if (++mismatches_ % kAttempts != 0) return;
  lock.unlock();
  learn_absence();
}

std::optional<std::string> RestoreCommand::ask_each(const Names& names) {
  const auto found =
      std::ranges::find_if(names, [&](const std::string& name) { return ask(name).has_value(); });
  if (found == names.end()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  doubted_ = true;
  return *found;
}

std::optional<std::string> RestoreCommand::find_any(const Names& names) {
  std::unique_lock lock(mutex_);
  const bool knows_absence = status_of_absence_.has_value();
  lock.unlock();
  if (!knows_absence) insist([&] { learn_absence(); });
  if (!is_doubted()) {
    auto found = find_in_order(names);
    if (found || !is_doubted()) return found;
  }
  return find_at_random(names);
}

std::optional<std::string> RestoreCommand::find_unlikely(const Names& names) {
  if (names.empty()) return std::nullopt;
  std::random_device coin;
  for (Retry retry(*this);;) {
    insist([&] { show_working(); });
    if (auto found = ask_each(names)) return found;
    // An outage that flaps must not meet the witness each time.
    while (is_doubted() && coin() % 2 == 0) {
      if (auto found = ask_each({names.front()})) return found;
    }
    if (works(retry)) return std::nullopt;
  }
}

bool RestoreCommand::works(Retry& retry) {
  try {
    show_working();
    return true;
  } catch (const FetchError& failure) {
    retry.after(failure);
    return false;
  }
}

// Gives up at the first sign of trouble.
std::optional<std::string> RestoreCommand::find_in_order(const Names& names) {
  Retry retry(*this);
  if (!works(retry)) return std::nullopt;
  for (const int passes : {2, 1}) {
    for (int pass = 0; pass < passes; ++pass) {
      if (auto found = ask_each(names)) return found;
    }
    if (!works(retry)) break;
  }
  return std::nullopt;
}

std::optional<std::string> RestoreCommand::find_at_random(const Names& names) {
  std::unique_lock lock(mutex_);
  const std::uint64_t failures_before = failures_;
  new_wordings_.clear();
  lock.unlock();
  std::random_device coin;
  Retry retry(*this);
  unsigned shown = 0, enclosed = 0;
  for (bool worked = false, missed = false; shown < kDeliveriesOfProof || enclosed < kEnclosedMisses;) {
    if (coin() % 2 == 0) {
      if (auto found = ask_each(names)) return found;
      missed = worked;
      continue;
    }
    worked = works(retry);
    if (worked) {
      retry.reset();
      ++shown;
      enclosed += missed ? 1U : 0U;
    }
    missed = false;
  }
  lock.lock();
  if (failures_ == failures_before) {
    wordings_.merge(new_wordings_);
    doubted_ = false;
  }
  return std::nullopt;
}

void RestoreCommand::set_hurried(bool hurried) {
  const std::lock_guard lock(mutex_);
  hurried_ = hurried;
}

void RestoreCommand::tell(const FetchError& failure) {
  // A service manager's signal reaches the command too.
  if (!patience_.stop_requested()) outage_.raise(failure.cause() + "; trying again");
}

bool RestoreCommand::is_doubted() const {
  const std::lock_guard lock(mutex_);
  return doubted_;
}

std::uint64_t RestoreCommand::oddities() const {
  const std::lock_guard lock(mutex_);
  return oddities_ + failures_;
}

std::string RestoreCommand::last_complaint() const {
  const std::lock_guard lock(mutex_);
  return last_complaint_;
}

void RestoreCommand::fail(const std::string& name, const Outcome& outcome) {
  const std::string cause = fmt::format("the restore command failed for {} with status {}{}{}", name,
                                        outcome.status, outcome.output.empty() ? "" : ": ", outcome.output);
  const char* const remedy =
      "This is not the end of the archive. Run the command by hand to see what it needs.";
  const std::lock_guard lock(mutex_);
  // No wait cures a mistyped program.
  if (witness_.empty() && outcome.status > kLastOrdinaryStatus && outcome.status <= kNotFoundStatus) {
    throw Interruption(cause, remedy);
  }
  ++failures_;
  doubted_ = true;
  throw FetchError(cause, remedy);
}

}  // namespace walsift
