// Tar files, read as streams.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "storage/io/input.h"

namespace walsift {

// A regular file inside a tar file.
struct TarMember {
  std::string name;  // with no leading ./
  std::uint64_t size = 0;
};

// Reads a tar file, compressed or not, from front to back. Every failure is an Error that names it.
class TarReader {
 public:
  explicit TarReader(const std::string& path);
  // `content` is already inflated.
  explicit TarReader(StreamPtr content);
  ~TarReader();

  // Passes over folders, links, and what is left of the member before.
  std::optional<TarMember> next();
  // Fills `into` from the member unless that ends first, and returns the count.
  std::size_t read(std::span<std::uint8_t> into);
  // Before `read`: where the member begins in the tar file's content. Nothing if it is stored with holes.
  std::optional<std::uint64_t> offset() const;
  // In place of `read`: where the member can be read at any time. That is the tar file itself if it was named
  // by its path and is not compressed, and else a copy in a temporary file that all members share.
  FileExtent extent();

 private:
  void open();

  struct State;
  std::unique_ptr<State> state_;
};

// NAME.tar with any suffix of compression, or NAME.tgz and the like.
bool has_tar_name(std::string_view name);
// By its content.
bool is_tar_file(const std::string& path);

}  // namespace walsift
