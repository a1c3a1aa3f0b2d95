#include "sink/export/file_merger.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/crc32c.h"
#include "sink/columnar/native.h"
#include "sink/columnar/parquet/parquet.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMaxRoundBytes = 256 << 20;
constexpr std::size_t kMaxRoundMerges = 2048, kMaxMergesSyncedAlone = 32;
constexpr std::size_t kMergedGroupRows = 120'000, kMergedGroupSize = 8 << 20;
constexpr auto kAliasLife = 1h;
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

void sync_table_folders(const Folder& folder, const auto& by_name) {
  if (by_name.size() > kMaxMergesSyncedAlone) return sync_file_system(File::open(folder.path()));
  for (const auto& each : by_name) File::open(folder.path() + "/" + each.first).sync();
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
    if (format_.split != nullptr) return format_.split(fields_, member);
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

void FileMerger::give_aliases(std::span<Entry> entries) const {
  bool any = false;
  for (Entry& entry : entries) {
    auto* const file = std::get_if<BatchFile>(&entry.action);
    if (file == nullptr || !is_small_batch(*file) || entry.refill != Refill::kNone) continue;
    if (!file->name.ends_with(parquet_format().extension)) continue;
    if (!std::exchange(any, true)) make_folder(folder_.aliases());
    file->alias = fmt::format("{}-{:08x}", entry.number, file->crc32c);
    const std::string path = folder_.aliases() + "/" + file->alias;
    remove_file(path);  // of a run that was killed
    if (::link(folder_.staged(entry).c_str(), path.c_str()) != 0) throw_system_error("link", path);
  }
  if (any) File::open(folder_.aliases()).sync();
}

void FileMerger::run(const Manifest& manifest, const std::function<void(std::vector<Entry>)>& commit) {
  const Clock::time_point began = Clock::now();
  // A loader that prunes deletes the files in its own time.
  if (began < next_round_ || manifest.position.loading || folder_.pruned() > 0) return;
  Round round = stage(manifest);
  const bool merges = !round.entries.empty();
  if (merges) commit(std::move(round.entries));
  if (began >= next_sweep_) remove_old_aliases(manifest);
  next_round_ = Clock::now() + (merges ? 4 : 50) * (Clock::now() - began);
}

FileMerger::Round FileMerger::stage(const Manifest& manifest) {
  limits_.loaded = folder_.loaded();
  limits_.is_loading = limits_.loaded > 0 && time_untouched(folder_.internal("loaded")) < kLoaderSilence;
  const std::vector<Merge> merges = plan_merges(manifest.entries, limits_);
  if (merges.empty()) return {};
  const FileFormat& format =
      manifest.settings.format == parquet_format().name ? parquet_format() : native_format();
  const bool syncs_alone = merges.size() <= kMaxMergesSyncedAlone;
  File chains = File::edit(chains_path(folder_));
  Round round;
  std::uint64_t bytes = 0;
  for (const Merge& merge : merges) {
    if (bytes > kMaxRoundBytes || round.entries.size() == kMaxRoundMerges) break;
    const std::string& name = merge.members.front()->folder;
    if (!round.locks.contains(name)) {
      const std::string path = folder_.path() + "/" + name;
      std::optional<File> lock = path_exists(path) ? Folder::lock(path) : std::nullopt;
      if (!lock) continue;
      round.locks.emplace(name, std::move(*lock));
    }
    std::optional<Entry> merged = write_merged(merge, format, syncs_alone);
    if (!merged) continue;
    for (const Entry* const member : merge.members) {
      const auto chain = std::bit_cast<std::array<std::uint8_t, 4>>(member->chain.value_or(0));
      chains.write_at(member->number * chain.size(), chain);
    }
    bytes += merged->batch()->bytes;
    round.entries.push_back(std::move(*merged));
  }
  if (round.entries.empty()) return {};
  give_aliases(round.entries);
  syncs_alone ? chains.sync() : sync_file_system(chains);
  return round;
}

// Its owner may have taken it away, as when it is loaded somewhere.
std::optional<std::string> FileMerger::read_member(const Entry& member) {
  const std::string path = folder_.batch(member);
  if (!path_exists(path)) return std::nullopt;
  std::string content = read_file(path);
  if (content.size() != member.batch()->bytes || crc32c(to_bytes(content)) != member.batch()->crc32c)
    throw Error("its checksum is wrong");
  return content;
}

std::optional<Entry> FileMerger::write_merged(const Merge& merge, const FileFormat& format, bool syncs) {
  const std::string draft = folder_.staging() + "/merging";
  const BatchFile& oldest = *merge.members.front()->batch();
  BatchFile result{.name = merge.members.back()->batch()->name,
                   .first = oldest.first != 0 ? oldest.first : merge.members.front()->number};
  MergedFile file(draft, format, merge.layout);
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
  if (std::rename(draft.c_str(), folder_.staged(entry).c_str()) != 0) throw_system_error("rename", draft);
  return entry;
}

void FileMerger::remove_old_aliases(const Manifest& manifest) {
  next_sweep_ = Clock::now() + 1min;
  if (!path_exists(folder_.aliases())) return;
  for (const auto& item : std::filesystem::directory_iterator(folder_.aliases())) {
    const std::string name = item.path().filename();
    const Entry* const entry = manifest.find(std::strtoull(name.c_str(), nullptr, 10));
    const bool is_listed = entry != nullptr && entry->batch() != nullptr && entry->batch()->alias == name;
    // One whose batch its owner has deleted must not keep those rows.
    if ((!is_listed || !path_exists(folder_.batch(*entry))) && time_untouched(item.path()) > kAliasLife)
      remove_file(item.path());
  }
}

void publish_merged(const Folder& folder, std::span<const Entry> merged, const std::function<void()>& list) {
  std::map<std::string, std::map<std::uint64_t, std::uint64_t>>
      spans;  // by folder, from the last to the first
  for (const Entry& entry : merged) spans[entry.folder][entry.number] = entry.batch()->first;
  folder.publish(merged);
  sync_table_folders(folder, spans);
  list();
  const std::string_view a_name = merged.front().batch()->name;
  const std::string_view extension = a_name.substr(std::min(a_name.find('.'), a_name.size()));
  for (const auto& [name, of_table] : spans) {
    for (const auto& item : std::filesystem::directory_iterator(folder.path() + "/" + name)) {
      const std::uint64_t number = std::strtoull(item.path().filename().c_str(), nullptr, 10);
      const auto span = of_table.upper_bound(number);
      if (span != of_table.end() && span->second <= number &&
          item.path().filename() == batch_file_name(number, extension))
        remove_file(item.path());
    }
  }
  sync_table_folders(folder, spans);
}

std::uint32_t chain_at(const Folder& folder, const Manifest& manifest, std::uint64_t number) {
  if (number == manifest.pruned || manifest.find(number) != nullptr) return manifest.chain(number);
  std::array<std::uint8_t, 4> chain{};
  File::open(chains_path(folder)).read_exactly(number * chain.size(), chain);
  return std::bit_cast<std::uint32_t>(chain);
}

}  // namespace walsift
