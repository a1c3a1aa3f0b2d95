// Memory that is handed out in pieces and freed at once.
#pragma once

#include <vector>

#include "base/buffer.h"

namespace walsift {

// Hands out unaligned bytes that stay in place until `clear`.
class Arena {
 public:
  explicit Arena(std::size_t block_size = 64 << 10) : block_size_(block_size) {}

  std::uint8_t* allocate(std::size_t size) {
    if (current_.data() == nullptr || size > current_.capacity() - current_.size()) [[unlikely]] {
      start_block(size);
    }
    return current_.extend(size);
  }

  Bytes copy(Bytes bytes) {
    if (bytes.empty()) return {};
    std::uint8_t* const to = allocate(bytes.size());
    std::memcpy(to, bytes.data(), bytes.size());
    return {to, bytes.size()};
  }

  void clear() {
    full_.clear();
    full_size_ = 0;
    current_.clear();
  }

  std::size_t size() const { return full_size_ + current_.size(); }

 private:
  void start_block(std::size_t size) {
    full_size_ += current_.size();
    if (!current_.empty()) full_.push_back(std::move(current_));
    // An empty Buffer aligns its room, and glibc cannot give a freed block to the next aligned request of its
    // size: a block for each row would pile up.
    current_.extend(1);
    current_.prepare(size > block_size_ ? size : block_size_);
    current_.clear();
  }

  std::size_t block_size_;
  std::size_t full_size_ = 0;
  Buffer current_;
  std::vector<Buffer> full_;
};

}  // namespace walsift
