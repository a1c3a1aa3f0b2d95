#include "storage/io/stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/buffer.h"
#include "base/error.h"

namespace walsift {
namespace {

class MemoryStream final : public ByteStream {
 public:
  MemoryStream(std::string path, std::string content)
      : ByteStream(std::move(path)), content_(std::move(content)), rest_(to_bytes(content_)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    const std::size_t count = std::min(into.size(), rest_.size());
    std::copy_n(rest_.data(), count, into.data());
    rest_ = rest_.subspan(count);
    return count;
  }

 private:
  std::string content_;
  Bytes rest_;
};

}  // namespace

void ByteStream::skip(std::uint64_t count) {
  Buffer scratch;
  while (count > 0) {
    const std::size_t size = std::min<std::uint64_t>(count, 256 << 10);
    if (read({scratch.prepare(size), size}) < size) return;
    count -= size;
  }
}

StreamPtr memory_stream(std::string path, std::string content) {
  return std::make_unique<MemoryStream>(std::move(path), std::move(content));
}

std::string read_all(ByteStream& stream, std::size_t limit) {
  std::string content;
  while (true) {
    const std::size_t had = content.size();
    const std::size_t wanted = std::min(std::max<std::size_t>(had, 16 << 10), limit - had) + 1;
    content.resize(had + wanted);
    const std::size_t count = stream.read({reinterpret_cast<std::uint8_t*>(content.data()) + had, wanted});
    content.resize(had + count);
    if (content.size() > limit)
      throw Error(fmt::format("\"{}\" holds more than {} bytes", stream.path(), limit));
    if (count < wanted) return content;
  }
}

}  // namespace walsift
