#include "storage/s3/aws_keys.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_depth.h"
#include "pg/time.h"
#include "storage/s3/aws_profile.h"

namespace walsift {
namespace {

constexpr const char* kHowToGiveKeys =
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile that has keys with AWS_PROFILE. For "
    "a "
    "role, single sign-on or a machine's own identity, give a profile the line `credential_process = aws "
    "configure export-credentials --profile OTHER`.";

// Neither the command nor what it prints is ever quoted: both may hold secrets.
[[noreturn]] void refuse_process(const std::string& profile, std::string_view cause) {
  throw Error(fmt::format("the credential_process of the AWS profile \"{}\" {}", profile, cause),
              "Run it by hand. It must print JSON with Version 1, AccessKeyId and SecretAccessKey.");
}

std::string output_of(const std::string& command, const std::string& profile) {
  // NOLINTNEXTLINE(cert-env33-c): it is the user's own command line.
  std::FILE* const pipe = ::popen(command.c_str(), "re");
  if (pipe == nullptr) refuse_process(profile, "could not be started");
  std::string output(std::size_t{64} << 10, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  const int status = ::pclose(pipe);
  if (status != 0) {
    refuse_process(profile, fmt::format("failed with status {}",
                                        WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
  }
  return output;
}

AwsKeys::Clock::time_point time_to_renew(Timestamp expiry) {
  using namespace std::chrono_literals;
  const auto now = AwsKeys::Clock::now();
  const std::int64_t now_in_seconds = AwsKeys::Clock::to_time_t(now) - kUnixMicrosAtEpoch / kMicrosPerSecond;
  const auto left = std::clamp<std::chrono::milliseconds>(
      std::chrono::seconds(expiry / kMicrosPerSecond - now_in_seconds), 1s, 24h);
  return now + std::max<std::chrono::milliseconds>(left - 5min, left / 2);
}

AwsKeys parse_process_output(const std::string& output, const std::string& profile) {
  const auto json =
      is_shallow_json(output) ? nlohmann::json::parse(output, nullptr, false) : nlohmann::json();
  const auto text = [&](const char* name) {
    return json.contains(name) && json[name].is_string() ? json[name].get<std::string>() : "";
  };
  AwsKeys keys{text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken")};
  if (keys.id.empty() || keys.secret.empty() || !json.contains("Version") || json["Version"] != 1) {
    refuse_process(profile, "printed no keys in the expected form");
  }
  if (!text("Expiration").empty()) {
    const std::optional<Timestamp> expiry = parse_timestamp(text("Expiration"));
    if (!expiry) refuse_process(profile, "printed an Expiration that is no ISO 8601 time");
    keys.renew_at = time_to_renew(*expiry);
  }
  return keys;
}

// The command may ask the user for a code, so all stores of a run share its answer.
AwsKeys keys_of_process(const std::string& command, const std::string& profile, const AwsKeys& refused) {
  static std::mutex mutex;
  static std::map<std::string, AwsKeys> answers;
  const std::lock_guard lock(mutex);
  AwsKeys& keys = answers[command];
  if (keys.id.empty() || keys.same_as(refused) || AwsKeys::Clock::now() >= keys.renew_at) {
    keys = parse_process_output(output_of(command, profile), profile);
  }
  return keys;
}

AwsKeys keys_in(const AwsSection& section) {
  return {aws_value(section, "aws_access_key_id"), aws_value(section, "aws_secret_access_key"),
          aws_value(section, "aws_session_token")};
}

AwsKeys find_keys(const AwsKeys& refused) {
  const auto are_given = [](const AwsKeys& keys) { return !keys.id.empty() || !keys.secret.empty(); };
  AwsKeys keys{aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
               aws_variable("AWS_SESSION_TOKEN")};
  if (are_given(keys)) return keys;
  const AwsProfile profile = AwsProfile::load();
  // The CLI prefers these to the profile's keys, which would be another identity than the one that was meant.
  for (const char* const setting : {"role_arn", "sso_session", "sso_start_url"}) {
    if (profile.setting(nullptr, setting).empty()) continue;
    throw Error(
        fmt::format("the AWS profile \"{}\" has {}, which walsift does not follow", profile.name, setting),
        kHowToGiveKeys);
  }
  keys = keys_in(profile.credentials);
  if (are_given(keys)) return keys;
  const std::string command = profile.setting(nullptr, "credential_process");
  keys = command.empty() ? keys_in(profile.config) : keys_of_process(command, profile.name, refused);
  if (!are_given(keys)) throw Error("there are no keys for S3", kHowToGiveKeys);
  return keys;
}

AwsKeys usable_keys(const AwsKeys& refused) {
  AwsKeys keys = find_keys(refused);
  if (keys.id.empty() || keys.secret.empty()) {
    throw Error(
        fmt::format("the keys for S3 lack {}", keys.id.empty() ? "the access key id" : "the secret key"),
        kHowToGiveKeys);
  }
  // These two go into headers.
  if (std::ranges::any_of(keys.id + keys.token, [](unsigned char c) { return c < ' '; })) {
    throw Error("the access key id or the session token for S3 holds a control character", kHowToGiveKeys);
  }
  return keys;
}

}  // namespace

std::string AwsKeys::hidden_in(std::string text) const {
  for (const std::string* const key : {&token, &secret, &id}) {
    constexpr std::string_view kMask = "***";
    for (std::size_t at = 0; !key->empty() && (at = text.find(*key, at)) != std::string::npos;
         at += kMask.size()) {
      text.replace(at, key->size(), kMask);
    }
  }
  return text;
}

AwsKeys AwsKeyring::current() {
  const std::lock_guard lock(mutex_);
  if (!keys_ || AwsKeys::Clock::now() >= keys_->renew_at) keys_ = usable_keys({});
  return *keys_;
}

bool AwsKeyring::replace(const AwsKeys& refused) {
  const std::lock_guard lock(mutex_);
  if (!keys_ || keys_->same_as(refused)) keys_ = usable_keys(refused);
  return !keys_->same_as(refused);
}

}  // namespace walsift
