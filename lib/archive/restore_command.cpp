#include "archive/restore_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "archive/names.h"

namespace walsift {
namespace {

// Readers go over the same WAL more than once. This much of it waits for them in nameless files.
constexpr std::uint64_t kKeptBytes = std::uint64_t{1} << 30;
constexpr std::size_t kKeptFiles = 128;

constexpr int kLastOrdinaryStatus = 125;  // above it: not executable, not found, or killed
constexpr int kNotFoundStatus = 127;
constexpr const char* kImpossibleSegment = "7FFFFFFE7FFFFFFE00000001";
constexpr unsigned kAttempts = 7;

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
    if (find_any({name}, Care::kFull)) continue;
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
  if (outcome.file || outcome.status > kLastOrdinaryStatus ||
      outcome.status != status_of_absence_.value_or(outcome.status) ||
      outcome.output.find("Permission denied") != std::string::npos) {
    lock.unlock();
    fail(name, outcome);
  }
  last_complaint_ = outcome.output;
  if (status_of_absence_ && !wordings_.contains(outcome.wording)) {
    new_wordings_.insert(outcome.wording);
    doubted_ = true;
    ++oddities_;
  }
  return std::nullopt;
}

std::optional<FileExtent> RestoreCommand::ask(const std::string& name) {
  for (Retry retry(*this);;) {
    try {
      return peek(name);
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
  std::unique_lock lock(mutex_);
  if (status_of_absence_) return;
  lock.unlock();
  const Outcome first = shell_.run(kImpossibleSegment);
  show_working();
  const Outcome second = shell_.run(kImpossibleSegment);
  if (first.status != second.status)
    fail(kImpossibleSegment, std::max(first, second, [](auto& a, auto& b) { return a.status < b.status; }));
  lock.lock();
  status_of_absence_ = first.status;
  if (first.wording == second.wording) wordings_.insert(first.wording);
}

std::optional<std::string> RestoreCommand::peek_each(const Names& names) {
  const auto found =
      std::ranges::find_if(names, [&](const std::string& name) { return peek(name).has_value(); });
  if (found == names.end()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  doubted_ = true;
  return *found;
}

std::optional<std::string> RestoreCommand::find_any(const Names& names, Care care) {
  if (names.empty()) return std::nullopt;
  try {
    if (!is_doubted()) {
      auto found = find_in_order(names, care);
      if (found || !is_doubted()) return found;
    }
  } catch (const FetchError& failure) {
    Retry(*this).after(failure);
  }
  return find_at_random(names, care);
}

std::optional<std::string> RestoreCommand::find_in_order(const Names& names, Care care) {
  learn_absence();
  show_working();
  for (const int passes : care == Care::kFull ? std::vector{2, 1} : std::vector{1}) {
    for (int pass = 0; pass < passes; ++pass) {
      if (auto found = peek_each(names)) return found;
    }
    show_working();
  }
  return std::nullopt;
}

std::optional<std::string> RestoreCommand::find_at_random(const Names& names, Care care) {
  const unsigned needed = care == Care::kFull ? 20 : 4;
  std::unique_lock lock(mutex_);
  const std::uint64_t failures_before = failures_;
  new_wordings_.clear();
  lock.unlock();
  std::random_device coin;
  Retry asking(*this), showing(*this);
  unsigned shown = 0, enclosed = 0;
  bool works = false, missed = false;
  while (shown < needed || enclosed < needed / 4) {
    const bool shows = coin() % 2 == 0;
    try {
      if (shows) {
        show_working();
        ++shown;
        enclosed += std::exchange(missed, false) ? 1U : 0U;
        works = true;
      } else {
        learn_absence();
        if (auto found = peek_each(names)) return found;
        missed = works;
      }
      (shows ? showing : asking).reset();
    } catch (const FetchError& failure) {
      works = missed = false;
      (shows ? showing : asking).after(failure);
    }
  }
  lock.lock();
  if (failures_ == failures_before && care == Care::kFull) {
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
  // What was learnt during an outage must not make every true absence a failure.
  if (name != witness_ && ++mismatches_ % kAttempts == 0) status_of_absence_.reset();
  throw FetchError(cause, remedy);
}

}  // namespace walsift
