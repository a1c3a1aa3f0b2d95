// Files, with errors that name them.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <string>

#include "base/bytes.h"

namespace walsift {

// An open file. Every failure throws an Error that names it. Files made here are private to the user.
class File {
 public:
  static File open(const std::string& path);
  static File create(const std::string& path);
  // For reading and writing. It is made if it is missing.
  static File edit(const std::string& path);
  // In $TMPDIR and without a name, so that it vanishes however the process ends.
  static File temporary();
  static File standard_output();

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // Fills `into` unless the file ends first, and returns the count.
  std::size_t read_at(std::uint64_t offset, std::span<std::uint8_t> into) const;
  // The same for one part after the other. It uses `parts` up.
  std::size_t scatter_at(std::uint64_t offset, std::span<iovec> parts) const;
  void read_exactly(std::uint64_t offset, std::span<std::uint8_t> into) const;
  void write(Bytes bytes);
  void write_at(std::uint64_t offset, Bytes bytes);
  void sync();
  // Leaves the file's times for later. An error is told just once, to this or to `sync`.
  void sync_data();
  // Has the disk begin, so that `sync` and `sync_data` wait less. Only they report what went wrong.
  void start_sync();

  std::uint64_t size() const;
  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }

 private:
  File(int descriptor, std::string path, const char* action);

  int descriptor_;
  std::string path_;
};

// Also reads pipes.
std::string read_file(const std::string& path);

// After a crash the file holds either its old or its new content.
void replace_file(const std::string& path, Bytes content);

}  // namespace walsift
