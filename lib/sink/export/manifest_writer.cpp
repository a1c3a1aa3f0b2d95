#include "sink/export/manifest_writer.h"

#include <fmt/core.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/columnar/hash_key.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_json.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/sealing.h"

namespace walsift {
namespace {

namespace fs = std::filesystem;

// The journal may grow to this or to the manifest's size, so that rewriting costs a constant per entry.
constexpr std::size_t kJournalAllowance = 1 << 20;

std::string random_id() {
  std::array<std::uint64_t, 2> words{};
  if (::getrandom(words.data(), sizeof(words), 0) < 0) throw_system_error("read", "getrandom");
  return fmt::format("{:016x}{:016x}", words[0], words[1]);
}

}  // namespace

ManifestWriter::ManifestWriter(Folder folder) : folder_(std::move(folder)) {
  const fs::path parent = fs::absolute(folder_.path()).parent_path();
  std::error_code ignored;  // `make_folder` reports it
  fs::create_directories(parent, ignored);
  make_folder(folder_.path());
  if (!path_exists(folder_.manifest())) require_no_foreign_content(folder_.path());
  make_folder(folder_.internal());
  lock_ = Folder::lock(folder_.internal());
  if (!lock_) {
    throw Error(fmt::format("another walsift is writing to \"{}\"", folder_.path()),
                worded("Wait until it has ended, or give <out> another folder."));
  }
  if (path_exists(folder_.manifest())) {
    manifest_ = std::move(ManifestReader(folder_).manifest());
    manifest_size_ = File::open(folder_.manifest()).size();
  } else {
    begin_new_export();
    File::open(parent).sync();
  }
  make_folder(folder_.staging());
  lock_->sync();
  tidy();
}

void ManifestWriter::begin_new_export() {
  for (const fs::directory_entry& item : fs::directory_iterator(folder_.internal())) fs::remove_all(item);
  remove_file(folder_.journal());
  manifest_.id = random_id();
}

std::string ManifestWriter::state_path(std::uint64_t checkpoint) const {
  return folder_.internal(fmt::format("state-{}", checkpoint));
}

// With no key, nothing is hashed yet.
void ManifestWriter::seal_defaults() { seals_ = HashKey::of_process().is_set(); }

std::optional<ResumePoint> ManifestWriter::resume_point() {
  if (is_new() || is_loading()) return std::nullopt;
  const Position& position = manifest_.position;
  if (!state_ && position.state != 0) {
    const std::string stored = read_file(state_path(position.state));
    state_ = std::make_shared<const std::string>(with_opened_defaults(stored));
    state_needs_sealing_ = seals_ && with_sealed_defaults(stored) != stored;
  }
  return ResumePoint{position.next, position.restart, position.timeline, state_, position.witness};
}

Position ManifestWriter::store_position(const ResumePoint& point) {
  Position position{point.next, point.restart, point.timeline, point.state ? manifest_.position.state : 0,
                    point.witness};
  if (point.state && (std::exchange(state_needs_sealing_, false) ||
                      (point.state != state_ && (!state_ || *point.state != *state_)))) {
    position.state = manifest_.checkpoint + 1;
    replace_file(state_path(position.state),
                 to_bytes(seals_ ? with_sealed_defaults(*point.state) : *point.state));
  }
  return position;
}

void ManifestWriter::commit(ManifestUpdate update, const ResumePoint* point,
                            std::optional<RowAddress> loading) {
  const bool was_sound = std::exchange(is_sound_, false);
  if (merger_) merger_->hold_back(update.entries);
  write_checkpoint(std::move(update), point, loading);
  if (merger_ && was_sound) merger_->run(std::bind_front(&ManifestWriter::commit_merged, this));
  is_sound_ = was_sound;
}

void ManifestWriter::finish_merging() {
  if (!merger_ || !std::exchange(is_sound_, false)) return;
  merger_->finish(std::bind_front(&ManifestWriter::commit_merged, this));
  is_sound_ = true;
}

void ManifestWriter::write_checkpoint(ManifestUpdate update, const ResumePoint* point,
                                      std::optional<RowAddress> loading) {
  const Position earlier = manifest_.position;
  update.checkpoint = manifest_.checkpoint + 1;
  update.position = point != nullptr ? store_position(*point) : earlier;
  if (point != nullptr) update.position.loading = loading;
  if (update.position == earlier && update.entries.empty() && update.tables.empty() &&
      update.bindings.empty() && !update.settings)
    return;

  std::vector<Entry> batches;
  std::ranges::copy_if(update.entries, std::back_inserter(batches), &Entry::batch);
  if (!batches.empty()) File::open(folder_.staging()).sync();
  manifest_.link(update.entries);
  const bool was_new = is_new();
  const int version = manifest_.version();
  if (!was_new) append_to_journal(update_json(update));
  manifest_.apply(std::move(update));
  const bool rewrites = was_new || version != manifest_.version();
  if (point != nullptr) state_ = point->state;
  if (rewrites || journal_size_ > std::max(kJournalAllowance, manifest_size_)) write_manifest();

  folder_.publish(batches);
  if (earlier.state != manifest_.position.state) remove_file(state_path(earlier.state));
}

// Merges have happened once their list is written. They are no checkpoint, as they change no row.
void ManifestWriter::commit_merged(std::vector<Entry> merged) {
  const ManifestUpdate list{.entries = std::move(merged)};
  File::open(folder_.staging()).sync();
  replace_file(folder_.merges(), to_bytes(update_json(list)));
  manifest_.take_merged(list.entries);
  finish_merges(list.entries);
}

void ManifestWriter::finish_merges(std::span<const Entry> merged) {
  publish_merged(folder_, merged);
  write_manifest();
  remove_file(folder_.merges());
}

void ManifestWriter::append_to_journal(const std::string& line) {
  if (!journal_) {
    journal_ = File::create(folder_.journal());
    File::open(folder_.path()).sync();
  }
  journal_->write(to_bytes(line));
  journal_->sync();
  journal_size_ += line.size();
}

void ManifestWriter::write_manifest() {
  const std::uint64_t pruned = folder_.pruned();
  // The loader may have looked for it where it was before.
  for (const Entry& entry : manifest_.entries) {
    if (entry.number > pruned) break;
    if (entry.batch() != nullptr && entry.batch()->first != 0) remove_file(folder_.batch(entry));
  }
  manifest_.forget_up_to(pruned);
  const std::string json = manifest_json(manifest_);
  replace_file(folder_.manifest(), to_bytes(json));
  manifest_size_ = json.size();
  journal_.reset();
  journal_size_ = 0;
  remove_file(folder_.journal());
}

void ManifestWriter::tidy() {
  if (path_exists(folder_.merges())) finish_merges(parse_merges(folder_, read_file(folder_.merges())));
  std::multimap<std::uint64_t, fs::path> staged;  // a table's folder gets its files in order
  for (const fs::directory_entry& item : fs::directory_iterator(folder_.staging()))
    staged.emplace(std::strtoull(item.path().filename().c_str(), nullptr, 10), item.path());
  for (const auto& [number, path] : staged) {
    const Entry* const listed = manifest_.find(number);
    if (listed != nullptr && listed->batch() != nullptr) folder_.publish({listed, 1});
    remove_file(path);
  }
  for (const fs::directory_entry& item : fs::directory_iterator(folder_.internal())) {
    const std::string name = item.path().filename();
    if (name.starts_with("state-") && folder_.internal(name) != state_path(manifest_.position.state)) {
      remove_file(item.path());
    }
  }
  if (path_exists(folder_.journal())) write_manifest();
}

}  // namespace walsift
