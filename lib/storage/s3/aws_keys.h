// The keys that sign requests, found as the AWS CLI finds them, but never at a metadata address.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

namespace walsift {

struct AwsKeys {
  using Clock = std::chrono::system_clock;

  std::string id, secret, token;
  Clock::time_point renew_at = Clock::time_point::max();

  bool same_as(const AwsKeys& other) const {
    return id == other.id && secret == other.secret && token == other.token;
  }
  // For a server's words, which may quote them.
  std::string hidden_in(std::string text) const;
};

// Any thread may use it. It throws an Error if there are no keys.
class AwsKeyring {
 public:
  // Temporary ones are renewed before they expire.
  AwsKeys current();
  // Looks anew after a server has refused these. True if there are others now.
  bool replace(const AwsKeys& refused);

 private:
  std::mutex mutex_;
  std::optional<AwsKeys> keys_;
};

}  // namespace walsift
