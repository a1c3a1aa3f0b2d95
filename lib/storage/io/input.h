// The content of a file, whether it is compressed or not.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/buffer.h"
#include "base/error.h"
#include "base/file.h"
#include "storage/io/codec.h"
#include "storage/io/inflate.h"
#include "storage/io/stream.h"

namespace walsift {

// Where a local file's bytes are stored: in a file of their own, or in part of a larger one.
struct FileExtent {
  std::string path;            // for messages; a tar member's is TAR/MEMBER
  std::shared_ptr<File> file;  // null to open `path`
  std::uint64_t offset = 0;
  std::uint64_t size = UINT64_MAX;
};

// The bytes as they are stored.
StreamPtr open_extent(FileExtent extent);

// Inflates what is compressed, and passes the rest through.
class Input final : public ByteStream {
 public:
  // A stream that is still being written may stop anywhere, so `unfinished` allows that.
  explicit Input(FileExtent extent, bool unfinished = false);
  explicit Input(StreamPtr stored, bool unfinished = false);
  Input(StreamPtr stored, const Codec& codec);

  // Open, if this was made from one.
  const FileExtent& extent() const { return extent_; }
  bool compressed() const { return codec_ != nullptr; }

  // A first read that takes all of a large gzip file is several times as fast as reading it in parts.
  std::size_t read(std::span<std::uint8_t> into) override;
  void skip(std::uint64_t count) override;

 private:
  void detect();
  std::size_t read_plain(std::span<std::uint8_t> into);
  bool inflate_at_once(std::span<std::uint8_t>& room);
  void refill(std::size_t wanted);
  bool start_stream();
  [[noreturn]] void fail(const std::string& cause) const;

  FileExtent extent_;
  StreamPtr source_;
  bool unfinished_ = false, started_ = false;
  std::uint64_t position_ = 0;  // in the source
  const Codec* codec_ = nullptr;
  std::unique_ptr<Decoder> decoder_;  // null between streams
  Buffer stored_;
  Bytes pending_;  // the end of `stored_`
};

// The whole content of a small file; more than `limit` bytes are an Error.
std::string read_content(FileExtent extent, std::size_t limit);

}  // namespace walsift
