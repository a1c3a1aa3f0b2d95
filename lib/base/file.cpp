#include "base/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/group_mark.h"

namespace walsift {
namespace {

template <class Call>
std::size_t transfer(const char* action, const std::string& path, Call call) {
  while (true) {
    const ssize_t count = call();
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) throw_system_error(action, path);
  }
}

}  // namespace

File::File(int descriptor, std::string path, const char* action)
    : descriptor_(descriptor), path_(std::move(path)) {
  if (descriptor_ < 0) throw_system_error(action, path_);
}

File File::open(const std::string& path) {
  return {::open(path.c_str(), O_RDONLY | O_CLOEXEC), path, "open"};
}

File File::create(const std::string& path) {
  File file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), path, "create");
  inherit_readers(path);
  return file;
}

File File::edit(const std::string& path) {
  return {::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), path, "open"};
}

File File::temporary() {
  const char* const folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  std::string path =
      fmt::format("{}/walsift-spill-XXXXXX", folder != nullptr && *folder != 0 ? folder : "/tmp");
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  File file(descriptor, path, "create");
  ::unlink(path.c_str());
  return file;
}

File File::standard_output() { return {fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output", "open"}; }

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::uint8_t> into) const {
  iovec part{into.data(), into.size()};
  return scatter_at(offset, {&part, 1});
}

std::size_t File::scatter_at(std::uint64_t offset, std::span<iovec> parts) const {
  std::size_t done = 0;
  while (!parts.empty()) {
    std::size_t count = transfer("read", path_, [&] {
      return ::preadv(descriptor_, parts.data(),
                      static_cast<int>(std::min<std::size_t>(parts.size(), IOV_MAX)),
                      static_cast<off_t>(offset + done));
    });
    if (count == 0) break;
    done += count;
    for (; !parts.empty() && count >= parts.front().iov_len; parts = parts.subspan(1))
      count -= parts.front().iov_len;
    if (count != 0)
      parts.front() = {static_cast<char*>(parts.front().iov_base) + count, parts.front().iov_len - count};
  }
  return done;
}

void File::read_exactly(std::uint64_t offset, std::span<std::uint8_t> into) const {
  if (read_at(offset, into) != into.size()) {
    throw Error(fmt::format("\"{}\" ends before byte {}", path_, offset + into.size()));
  }
}

void File::write(Bytes bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        transfer("write to", path_, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::write_at(std::uint64_t offset, Bytes bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    done += transfer("write to", path_, [&] {
      return ::pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                      static_cast<off_t>(offset + done));
    });
  }
}

void File::start_sync() { ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

void File::sync() {
  if (::fsync(descriptor_) != 0) throw_system_error("sync", path_);
}

void File::sync_data() {
  if (::fdatasync(descriptor_) != 0) throw_system_error("sync", path_);
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw_system_error("examine", path_);
  return static_cast<std::uint64_t>(status.st_size);
}

std::string read_file(const std::string& path) {
  const File file = File::open(path);
  std::string content;
  std::array<char, 65536> block;
  while (const std::size_t count =
             transfer("read", path, [&] { return ::read(file.descriptor(), block.data(), block.size()); })) {
    content.append(block.data(), count);
  }
  return content;
}

void replace_file(const std::string& path, Bytes content) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    throw Error(fmt::format("\"{}\" is a folder", path), "Give the name of a file.");
  const std::string draft = path + ".tmp";
  File file = File::create(draft);
  try {
    file.write(content);
    file.sync();
    if (::rename(draft.c_str(), path.c_str()) != 0) throw_system_error("replace", path);
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
  File::open(std::filesystem::absolute(path).parent_path()).sync();
}

}  // namespace walsift
