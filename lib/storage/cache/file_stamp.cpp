#include "storage/cache/file_stamp.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>

namespace walsift {
namespace {

// Over NFS, only opening a file makes sure of its times.
bool examine(const FileExtent& extent, struct stat& status) {
  if (extent.file) return ::fstat(extent.file->descriptor(), &status) == 0;
  const int descriptor = ::open(extent.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  const bool examined = ::fstat(descriptor, &status) == 0;
  ::close(descriptor);
  return examined;
}

// File times go by the kernel's tick, and on some file systems by two seconds.
bool has_settled(const timespec& changed, std::chrono::system_clock::time_point now) {
  using namespace std::chrono;
  const auto tick = changed.tv_nsec == 0 ? milliseconds(2020) : milliseconds(20);
  return changed.tv_sec <= duration_cast<seconds>(now.time_since_epoch()).count() && changed.tv_sec >= 0 &&
         seconds(changed.tv_sec) + nanoseconds(changed.tv_nsec) + tick < now.time_since_epoch();
}

}  // namespace

// No program can set the time of the last change, and writing to a file or renaming it moves that on.
std::optional<CacheKey> stamp_of(const WalFile& file) {
  if (!file.version.empty()) return CacheKey{file.extent.path + ' ' + file.version};
  // A restore command tells nothing of its files. Within a run, a finished segment is taken to stay the same.
  if (file.is_remote()) {
    if (file.may_grow()) return std::nullopt;
    return CacheKey{.text = file.extent.path, .lasting = false};
  }
  const auto now = std::chrono::system_clock::now();
  struct stat status{};
  if (!examine(file.extent, status) || !S_ISREG(status.st_mode) || !has_settled(status.st_ctim, now))
    return std::nullopt;
  return CacheKey{fmt::format("{} {} {} {} {}.{} {}.{}", base_name(file.extent.path), status.st_ino,
                              file.extent.offset, status.st_size, status.st_mtim.tv_sec,
                              status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec)};
}

}  // namespace walsift
