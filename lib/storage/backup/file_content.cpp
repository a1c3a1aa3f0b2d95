#include "storage/backup/file_content.h"

#include <fmt/core.h>

#include "base/buffer.h"
#include "base/crc32c.h"
#include "base/file.h"

namespace walsift {
namespace {

constexpr std::size_t kCopySize = std::size_t{256} << 10;
constexpr std::uint64_t kMaxInMemory = std::uint64_t{256} << 10;
constexpr std::uint64_t kReadAhead = std::uint64_t{16} << 20;

class ContentCheck final : public ByteStream {
 public:
  ContentCheck(StreamPtr content, std::uint64_t size, std::optional<std::uint32_t> crc)
      : ByteStream(content->path()), content_(std::move(content)), size_(size), expected_crc_(crc) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    const std::size_t count = content_->read(into);
    const bool has_ended = count < into.size();
    position_ += count;
    if (position_ > size_ || (has_ended && position_ < size_)) {
      throw Error(fmt::format("\"{}\" has {}{} bytes, and should have {}", path(),
                              has_ended ? "" : "at least ", position_, size_),
                  kUseSoundBackup);
    }
    if (!expected_crc_) return count;
    crc_ = extend_crc32c(crc_, into.first(count));
    if (has_ended && crc_ != expected_crc_) throw wrong_crc_error(path());
    return count;
  }

 private:
  StreamPtr content_;
  std::uint64_t size_, position_ = 0;
  std::optional<std::uint32_t> expected_crc_;
  std::uint32_t crc_ = 0;
};

// Work that the first of several threads does while the others wait. If it throws, the next one tries again.
class FirstUse {
 public:
  void run(const std::function<void()>& work) {
    const std::lock_guard lock(mutex_);
    if (!is_done_) work();
    is_done_ = true;
  }

 private:
  std::mutex mutex_;
  bool is_done_ = false;
};

struct UnpackedCopy {
  void fill(ByteStream& content, std::uint64_t size) {
    if (size <= kMaxInMemory) {
      bytes = read_all(content, kMaxInMemory);
      return;
    }
    File& copy = file.emplace(File::temporary());
    Buffer piece;
    for (std::size_t count = kCopySize; count == kCopySize;) {
      count = content.read({piece.prepare(kCopySize), kCopySize});
      copy.write({piece.data(), count});
    }
  }

  FirstUse first_use;
  std::string bytes;
  std::optional<File> file;
};

}  // namespace

BackupFile file_in_store(std::string path, Store store, std::string key, ByteRange range) {
  return {std::move(path), range.size,
          [store = std::move(store), key = std::move(key), range](std::uint64_t offset,
                                                                  std::span<std::uint8_t> into) {
            // A read of more than a page is part of a scan.
            if (into.size() >= kCopySize)
              store->prefetch(key, {range.offset + offset, std::min(kReadAhead, range.size - offset)});
            read_fully(*store->open(key, {range.offset + offset, into.size()}), into);
          }};
}

BackupFile unpacked_file(std::string path, std::uint64_t size, std::function<StreamPtr()> open) {
  if (size > kMaxBackupFileSize)
    throw Error(fmt::format("\"{}\" is larger than any file of a server", path), kUseSoundBackup);
  return {std::move(path), size,
          [copy = std::make_shared<UnpackedCopy>(), size, open = std::move(open)](
              std::uint64_t offset, std::span<std::uint8_t> into) {
            copy->first_use.run([&] { copy->fill(*check_content(open(), size), size); });
            if (copy->file) return copy->file->read_exactly(offset, into);
            std::memcpy(into.data(), copy->bytes.data() + offset, into.size());
          }};
}

BackupFile checked_file(const BackupFile& file, StreamFilter check) {
  if (!check && !file.crc) return file;
  return {file.path(), file.size(),
          [first_use = std::make_shared<FirstUse>(), file, check = std::move(check)](
              std::uint64_t offset, std::span<std::uint8_t> into) {
            first_use->run([&] { read_through(*(check ? check(file.stream()) : file.stream())); });
            file.read_at(offset, into);
          }};
}

StreamPtr check_content(StreamPtr content, std::uint64_t size, std::optional<std::uint32_t> crc) {
  return std::make_unique<ContentCheck>(std::move(content), size, crc);
}

Error wrong_crc_error(const std::string& path) {
  return Error(fmt::format("\"{}\" does not have the checksum that backup_manifest gives", path),
               kUseSoundBackup);
}

void read_fully(ByteStream& content, std::span<std::uint8_t> into) {
  if (content.read(into) < into.size())
    throw Error(fmt::format("\"{}\" is cut off", content.path()), kUseSoundBackup);
}

void read_through(ByteStream& content) {
  Buffer piece;
  while (content.read({piece.prepare(kCopySize), kCopySize}) == kCopySize) {
  }
}

}  // namespace walsift
