#include "storage/cache/cache_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "base/buffer.h"
#include "base/crc32c.h"

namespace walsift {
namespace {

constexpr std::string_view kEntryPrefix = "entry-";
constexpr std::size_t kMaxEntrySize = std::size_t{256} << 20;
constexpr std::size_t kDiskBlock = 4096;

// Unlike a File, it may have failed to open, and then every call on it fails too.
struct CacheDescriptor {
  explicit CacheDescriptor(int opened) : number(opened) {}
  CacheDescriptor(const CacheDescriptor&) = delete;
  CacheDescriptor& operator=(const CacheDescriptor&) = delete;
  ~CacheDescriptor() {
    if (number >= 0) ::close(number);
  }

  bool write(Bytes bytes) const {
    return ::write(number, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  }
  // Nothing unless it is a plain file of this user's.
  std::optional<std::size_t> size() const {
    struct stat status{};
    if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != ::geteuid())
      return std::nullopt;
    return static_cast<std::size_t>(status.st_size);
  }

  int number;
};

std::string entry_path(const std::string& folder, std::string_view key) {
  return fmt::format("{}/{}{:016x}", folder, kEntryPrefix, std::hash<std::string_view>{}(key));
}

Buffer entry_head(std::string_view key) {
  Buffer head;
  head.append_raw(static_cast<std::uint32_t>(key.size()));
  head.append(key);
  return head;
}

void make_private_folders(const std::string& folder) {
  std::filesystem::path made;
  for (const std::filesystem::path& part : std::filesystem::path(folder))
    ::mkdir((made /= part).c_str(), 0700);
}

// Drafts that a crash has left count as entries, and go in their turn.
void trim_folder(const std::string& folder, std::uint64_t limit) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::uint64_t, std::string>> entries;
  std::uint64_t total = 0;
  std::error_code failure;
  for (std::filesystem::directory_iterator file(folder, failure), end; !failure && file != end;
       file.increment(failure)) {
    struct stat status{};
    if (!file->path().filename().string().starts_with(kEntryPrefix) ||
        ::lstat(file->path().c_str(), &status) != 0)
      continue;
    const std::uint64_t size = align_up(static_cast<std::size_t>(status.st_size), kDiskBlock);
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, size, file->path());
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, path] : entries) {
    if (total <= limit) break;
    ::unlink(path.c_str());
    total -= size;
  }
}

// Listing the folder for every entry would cost too much. So a tally grows by a byte for each block that any
// run writes, and whoever brings it to a quarter of the limit makes room for the next quarter.
bool make_room(const std::string& folder, std::size_t size, std::uint64_t limit) {
  const CacheDescriptor tally(::open((folder + "/tally").c_str(),
                                     O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW,
                                     0600));
  const std::string marks(align_up(size, kDiskBlock) / kDiskBlock, '.');
  const std::optional<std::size_t> blocks = tally.size();
  if (!blocks || marks.size() * kDiskBlock > limit / 4) return false;
  if ((*blocks + marks.size()) * kDiskBlock > limit / 4) {
    trim_folder(folder, limit / 4 * 3);
    if (::ftruncate(tally.number, 0) != 0) return false;
  }
  return tally.write(to_bytes(marks));
}

}  // namespace

std::optional<std::string> read_cache_entry(const std::string& folder, std::string_view key) {
  const CacheDescriptor file(::open(entry_path(folder, key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const Buffer head = entry_head(key);
  const std::size_t size = file.size().value_or(0);
  if (size < head.size() + 4 || size > kMaxEntrySize) return std::nullopt;
  std::string entry(size, '\0');
  if (::read(file.number, entry.data(), size) != static_cast<ssize_t>(size)) return std::nullopt;
  const Bytes body = to_bytes(entry).first(size - 4);
  if (!entry.starts_with(head.text()) || crc32c(body) != load<std::uint32_t>(body.data() + body.size()))
    return std::nullopt;
  ::futimens(file.number, nullptr);  // Its time says when it was used last.
  entry.resize(body.size());
  entry.erase(0, head.size());
  return entry;
}

void write_cache_entry(const std::string& folder, std::string_view key, std::string_view content,
                       std::uint64_t limit) {
  Buffer entry = entry_head(key);
  entry.append(content);
  entry.append_raw(crc32c(entry.bytes()));
  if (::access(folder.c_str(), F_OK) != 0) make_private_folders(folder);
  if (entry.size() > kMaxEntrySize || !make_room(folder, entry.size(), limit)) return;

  const std::string path = entry_path(folder, key);
  std::string draft = path + ".XXXXXX";
  const CacheDescriptor file(::mkostemp(draft.data(), O_CLOEXEC));
  if (file.number < 0) return;
  if (!file.write(entry.bytes()) || ::rename(draft.c_str(), path.c_str()) != 0) ::unlink(draft.c_str());
}

}  // namespace walsift
