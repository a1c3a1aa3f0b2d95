#include "sink/export/file_merger.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/crc32c.h"
#include "sink/columnar/native.h"
#include "sink/columnar/parquet/parquet.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMaxRoundBytes = 256 << 20;
constexpr std::size_t kMaxRoundMerges = 2048, kMaxMergesSyncedAlone = 32;
constexpr std::size_t kMergedGroupRows = 120'000, kMergedGroupSize = 8 << 20;
constexpr auto kReplacedFileLife = 1h;
// A loader that has not moved for so long is away, and what waits for it is merged too.
constexpr auto kLoaderSilence = 5min;

// Four bytes for each entry, by its number.
std::string chains_path(const Folder& folder) { return folder.internal("chains"); }

// Since its last write, or the last change to its links.
std::chrono::seconds time_untouched(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) throw_system_error("examine", path);
  return std::chrono::seconds(std::time(nullptr) - status.st_ctime);
}

std::string recent_name(const Entry& entry) {
  return fmt::format("{}-{}", entry.number, entry.batch()->merged);
}

// Joins whole files of one format and layout.
class MergedFile {
 public:
  MergedFile(const std::string& path, const FileFormat& format, const Layout& layout)
      : file_(File::create(path)), format_(format), fields_(layout.all_fields()) {
    joiner_ = format.join(fields_, [this](Bytes bytes) { pending_.append(bytes); });
  }

  // Throws if it does not fit.
  std::vector<Chunk> split(Bytes member) const {
    if (!format_.joins_end_to_end()) return format_.split(fields_, member);
    std::vector<Chunk> whole(1);
    whole.front().bytes.append(member);
    return whole;
  }

  void add(Chunk chunk) {
    if (group_rows_ + chunk.rows > kMergedGroupRows || group_size_ + chunk.memory() > kMergedGroupSize)
      end_group();
    group_rows_ += chunk.rows;
    group_size_ += chunk.memory();
    group_.push_back(std::move(chunk));
  }

  void finish(BatchFile& result, bool syncs) {
    end_group();
    joiner_->finish();
    end_group();
    if (syncs) file_.sync();
    result.bytes = file_.size();
    result.crc32c = crc_;
  }

 private:
  void end_group() {
    if (!group_.empty()) joiner_->add_group(std::exchange(group_, {}));
    group_rows_ = group_size_ = 0;
    crc_ = extend_crc32c(crc_, pending_.bytes());
    file_.write(pending_.bytes());
    pending_.clear();
  }

  File file_;
  const FileFormat& format_;
  const std::vector<Field> fields_;
  Buffer pending_;
  std::unique_ptr<ChunkJoiner> joiner_;
  std::vector<Chunk> group_;
  std::size_t group_rows_ = 0, group_size_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace

FileMerger::FileMerger(Folder folder, const Manifest& manifest, FileAge age, Warn warn)
    : folder_(std::move(folder)),
      manifest_(manifest),
      warn_(std::move(warn)),
      growth_(age, Clock::now()),
      limits_{.due = manifest.last_number()} {
  note_recent_batches();
}

void FileMerger::note_recent_batches() {
  with_recent_.clear();
  for (const Entry& entry : manifest_.entries) {
    if (entry.is_recent()) with_recent_.insert(entry.folder);
  }
}

bool FileMerger::is_parquet() const { return manifest_.settings.format == parquet_format().name; }

// A batch never passes an earlier one of its table. A loader that prunes deletes the files in its own time.
void FileMerger::hold_back(std::span<Entry> added) {
  if (with_recent_.empty() && std::ranges::none_of(added, &Entry::batch)) return;
  if (const Clock::time_point now = Clock::now(); growth_.is_over(now) || folder_.pruned() > 0) {
    growth_.note_published(now);
    limits_.due = added.empty() ? manifest_.last_number() : added.back().number;
  }
  for (Entry& entry : added) {
    if (entry.batch() == nullptr) continue;
    if (entry.number > limits_.due && may_be_merged(entry)) with_recent_.insert(entry.folder);
    if (with_recent_.contains(entry.folder)) std::get<BatchFile>(entry.action).recent = recent_name(entry);
  }
}

void FileMerger::run(const Commit& commit) {
  const Clock::time_point began = Clock::now();
  if (began < next_round_) return;
  const bool has_merged = !with_recent_.empty() && merge_once(MergeLimits::Unloaded::kWait, commit);
  if (began >= next_sweep_) remove_replaced_files();
  next_round_ = Clock::now() + (has_merged ? 4 : 50) * (Clock::now() - began);
}

// A round that merges nothing has found a file to spare.
void FileMerger::finish(const Commit& commit) {
  limits_.due = manifest_.last_number();
  for (note_recent_batches(); !with_recent_.empty();) merge_once(MergeLimits::Unloaded::kStayApart, commit);
  remove_replaced_files();
}

bool FileMerger::merge_once(MergeLimits::Unloaded beside_a_loader, const Commit& commit) {
  const std::string mark = folder_.internal("loaded");
  const bool has_loader = path_exists(mark) && time_untouched(mark) < kLoaderSilence;
  limits_.loaded = folder_.loaded();
  limits_.unloaded = has_loader ? beside_a_loader : MergeLimits::Unloaded::kMerged;
  Round round = stage(plan_merges(manifest_.entries, limits_));
  if (round.entries.empty()) return false;
  // Their time counts from here. Only walsift reads Native files by the manifest, and it looks again.
  for (const std::string& path : round.replaced) {
    if (is_parquet() && ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0 && errno != ENOENT)
      throw_system_error("touch", path);
  }
  commit(std::move(round.entries));
  if (!is_parquet()) std::ranges::for_each(round.replaced, remove_file);
  note_recent_batches();
  return true;
}

FileMerger::Round FileMerger::stage(std::span<const Merge> merges) {
  if (merges.empty()) return {};
  const bool syncs_alone = merges.size() <= kMaxMergesSyncedAlone;
  File chains = File::edit(chains_path(folder_));
  Round round;
  std::set<std::string_view> held_up;  // folders, whose later batches must wait for those that failed
  std::uint64_t bytes = 0;
  for (const Merge& merge : merges) {
    if (bytes > kMaxRoundBytes || round.entries.size() == kMaxRoundMerges) break;
    const Entry& last = *merge.members.back();
    if (held_up.contains(last.folder)) continue;
    std::optional<Entry> merged =
        merge.members.size() == 1 ? stage_alone(last) : write_merged(merge, syncs_alone);
    if (!merged) {
      held_up.insert(last.folder);
      continue;
    }
    for (const Entry* const member : merge.members) {
      const auto chain = std::bit_cast<std::array<std::uint8_t, 4>>(member->chain.value_or(0));
      chains.write_at(member->number * chain.size(), chain);
      round.replaced.push_back(folder_.batch(*member));
    }
    bytes += merged->batch()->bytes;
    round.entries.push_back(std::move(*merged));
  }
  syncs_alone ? chains.sync() : sync_file_system(chains);
  return round;
}

// Some file systems have no hard links. A loader may have pruned the file.
Entry FileMerger::stage_alone(const Entry& member) const {
  Entry entry = member;
  auto& file = std::get<BatchFile>(entry.action);
  file.recent.clear();
  if (file.first == 0) file.first = entry.number;
  const std::string from = folder_.batch(member), to = folder_.staged(entry);
  remove_file(to);  // of a round that failed
  if (member.number > limits_.loaded && !limits_.spared.contains(member.number))
    read_member(member);  // for its checksum
  if (::link(from.c_str(), to.c_str()) == 0) return entry;
  if (errno != ENOENT) {
    replace_file(to, to_bytes(read_file(from)));
  } else {
    note_loss(member, "is gone");
  }
  return entry;
}

// The request is durable before the manifest says that the table's folder has the batch.
void FileMerger::note_loss(const Entry& member, std::string_view what) const {
  if (member.number <= folder_.loaded()) return;
  request_reload(folder_, member.oid, kLostBatch);
  if (warn_)
    warn_(fmt::format("\"{}\" {}, so {} is to be loaded again", folder_.batch(member), what, member.table));
}

// Its owner may have taken it away, as when it is loaded somewhere.
std::optional<std::string> FileMerger::read_member(const Entry& member) const {
  const std::string path = folder_.batch(member);
  if (!path_exists(path)) return std::nullopt;
  std::string content = read_file(path);
  if (content.size() != member.batch()->bytes || crc32c(to_bytes(content)) != member.batch()->crc32c) {
    note_loss(member, "has the wrong checksum");
    return std::nullopt;
  }
  return content;
}

std::optional<Entry> FileMerger::write_merged(const Merge& merge, bool syncs) {
  const std::string draft = folder_.staging() + "/merging";
  const BatchFile& oldest = *merge.members.front()->batch();
  BatchFile result{.name = merge.members.back()->batch()->name,
                   .first = oldest.first != 0 ? oldest.first : merge.members.front()->number};
  MergedFile file(draft, is_parquet() ? parquet_format() : native_format(), merge.layout);
  bool is_whole = true;
  for (const Entry* const member : merge.members) {
    std::vector<Chunk> chunks;
    try {
      if (const std::optional<std::string> content = read_member(*member))
        chunks = file.split(to_bytes(*content));
    } catch (const Error& error) {
      if (warn_) warn_(fmt::format("\"{}\" is not merged: {}", folder_.batch(*member), error.cause()));
    }
    if (chunks.empty()) limits_.spared.insert(member->number);
    is_whole = is_whole && !chunks.empty();
    if (!is_whole) continue;
    for (Chunk& chunk : chunks) file.add(std::move(chunk));
    result.rows += member->batch()->rows;
    result.merged += member->batch()->merged + (member != merge.members.back() ? 1 : 0);
  }
  if (!is_whole) {
    remove_file(draft);
    return std::nullopt;
  }
  file.finish(result, syncs);
  Entry entry = *merge.members.back();
  entry.action = std::move(result);
  if (!merge.is_final) std::get<BatchFile>(entry.action).recent = recent_name(entry);
  if (std::rename(draft.c_str(), folder_.staged(entry).c_str()) != 0) throw_system_error("rename", draft);
  return entry;
}

void FileMerger::remove_replaced_files() {
  next_sweep_ = Clock::now() + 1min;
  if (!path_exists(folder_.recent())) return;
  for (const auto& item : std::filesystem::directory_iterator(folder_.recent())) {
    const std::string name = item.path().filename();
    const Entry* const entry = manifest_.find(std::strtoull(name.c_str(), nullptr, 10));
    if (entry != nullptr && entry->is_recent() && entry->batch()->recent == name) continue;
    if (!is_parquet() || time_untouched(item.path()) > kReplacedFileLife) remove_file(item.path());
  }
}

void publish_merged(const Folder& folder, std::span<const Entry> merged) {
  folder.publish(merged);
  std::set<std::string> places;
  for (const Entry& entry : merged) places.insert(folder.place_of(entry));
  if (places.size() > kMaxMergesSyncedAlone) return sync_file_system(File::open(folder.path()));
  for (const std::string& place : places) {
    if (path_exists(place)) File::open(place).sync();
  }
}

std::uint32_t chain_at(const Folder& folder, const Manifest& manifest, std::uint64_t number) {
  if (number == manifest.pruned || manifest.find(number) != nullptr) return manifest.chain(number);
  std::array<std::uint8_t, 4> chain{};
  File::open(chains_path(folder)).read_exactly(number * chain.size(), chain);
  return std::bit_cast<std::uint32_t>(chain);
}

}  // namespace walsift
