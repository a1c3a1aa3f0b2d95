// The key of the columns that a design hashes.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace walsift {

// Threads may share one.
class HashKey {
 public:
  using Digest = std::array<char, 64>;

  // WALSIFT_HASH_KEY, which the first call takes out of the environment so that no restore command gets it.
  // So make that call before there are threads.
  static const HashKey& of_process();

  bool is_set() const { return !key_.empty(); }
  // It tells keys apart. Throws UsageError if there is none.
  std::string id() const;
  // HMAC-SHA-256, in hex.
  Digest hash(std::string_view text) const;

 private:
  explicit HashKey(std::string key) : key_(std::move(key)) {}

  std::string key_;
};

}  // namespace walsift
