// Bytes that are read once, from front to back. Streams stack: stored bytes, decrypted, inflated, checked.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace walsift {

class ByteStream {
 public:
  explicit ByteStream(std::string path) : path_(std::move(path)) {}
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  // Of the file at the bottom of the stack, for messages.
  const std::string& path() const { return path_; }

  // Fills `into` unless the content ends first, and returns the count. Checksums cover the whole content, so
  // they are sure to be verified only when a read comes back short.
  virtual std::size_t read(std::span<std::uint8_t> into) = 0;
  // Stops at the end. Only stored bytes are passed over without reading them.
  virtual void skip(std::uint64_t count);

 private:
  std::string path_;
};

using StreamPtr = std::unique_ptr<ByteStream>;

// Puts a layer on a stream, such as decryption with a key that it holds.
using StreamFilter = std::function<StreamPtr(StreamPtr)>;

StreamPtr memory_stream(std::string path, std::string content);

// All that is left. More than `limit` bytes are an Error; memory grows only with what is there.
std::string read_all(ByteStream& stream, std::size_t limit);

}  // namespace walsift
