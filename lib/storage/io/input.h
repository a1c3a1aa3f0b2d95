#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/buffer.h"
#include "base/error.h"
#include "base/file.h"
#include "storage/io/codec.h"

namespace walsift {

// Where a file's bytes are stored: in a file of their own, or in part of a larger one.
struct FileExtent {
  std::string path;            // for messages; a tar member's is TAR/MEMBER
  std::shared_ptr<File> file;  // null to open `path`
  std::uint64_t offset = 0;
  std::uint64_t size = UINT64_MAX;
};

class CompressionError : public Error {
 public:
  using Error::Error;
};

// The content of a file, inflated if it is compressed.
class Input {
 public:
  // A stream that is still being written may stop anywhere, so `unfinished` allows that.
  explicit Input(FileExtent extent, bool unfinished = false);

  const FileExtent& extent() const { return extent_; }
  bool compressed() const { return codec_ != nullptr; }

  // Fills `into` unless the content ends first, and returns the count. Checksums are verified at the end.
  std::size_t read(std::span<std::uint8_t> into);
  void skip(std::uint64_t count);

 private:
  std::size_t read_stored(std::span<std::uint8_t> into);
  void refill(std::size_t wanted);
  bool start_stream();
  [[noreturn]] void fail(const std::string& cause) const;

  FileExtent extent_;
  bool unfinished_;
  std::uint64_t position_ = 0;
  const Codec* codec_ = nullptr;
  std::unique_ptr<Decoder> decoder_;  // null between streams
  Buffer stored_;
  Bytes pending_;
};

// The whole content of a small file; more than `limit` bytes are an Error.
std::string read_content(FileExtent extent, std::size_t limit);

}  // namespace walsift
