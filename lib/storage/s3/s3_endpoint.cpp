#include "storage/s3/s3_endpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/error.h"

namespace walsift {
namespace {

bool is_plain_character(char c, std::string_view also) {
  return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') || also.find(c) != std::string_view::npos;
}

bool is_plain_text(std::string_view text, std::string_view also) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) { return is_plain_character(c, also); });
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_plain_character(c, kept) ? std::string(1, c)
                                           : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

// It is never quoted, as people put passwords into URLs.
std::string endpoint_url(const AwsProfile& profile) {
  std::string url = aws_variable("AWS_ENDPOINT_URL_S3");
  if (url.empty()) url = aws_variable("AWS_ENDPOINT_URL");
  if (url.empty()) url = aws_value(profile.services, "s3.endpoint_url");
  if (url.empty()) url = profile.setting(nullptr, "s3.endpoint_url");
  if (url.empty()) url = profile.setting(nullptr, "endpoint_url");
  if (url.empty()) return url;
  url.erase(url.find_last_not_of('/') + 1);
  std::string_view rest = url;
  if (!(consume(rest, "https://") || consume(rest, "http://")) || !is_plain_text(rest, "-._~:[]/")) {
    throw Error(
        "the endpoint for S3 is no URL of the form https://HOST[:PORT]",
        "Correct AWS_ENDPOINT_URL, or endpoint_url in the AWS profile. It must hold no user or password.");
  }
  return url;
}

bool puts_bucket_in_host(const S3Endpoint& endpoint, const std::string& style) {
  if (style == "virtual" || style == "path") return style == "virtual";
  if (!style.empty() && style != "auto") {
    throw Error(fmt::format("the addressing_style \"{}\" of the AWS profile is unknown", style),
                "Use path, virtual or auto.");
  }
  // Amazon's certificate does not cover a name with dots.
  return endpoint.base.empty() && is_plain_text(endpoint.bucket, "-") &&
         endpoint.bucket == to_lower(endpoint.bucket);
}

}  // namespace

bool is_region_name(std::string_view text) { return text.size() <= 64 && is_plain_text(text, "-_"); }

S3Endpoint S3Endpoint::of(const std::string& bucket, const AwsProfile& profile) {
  if (!is_plain_text(bucket, "-._") || bucket.starts_with('.')) {
    throw Error(
        "an s3:// URL does not begin with the name of a bucket",
        "Write s3://BUCKET/PREFIX. Give the server in AWS_ENDPOINT_URL, and the keys in AWS_ACCESS_KEY_ID "
        "and AWS_SECRET_ACCESS_KEY.");
  }
  S3Endpoint endpoint{.bucket = bucket, .region = aws_variable("AWS_REGION"), .base = endpoint_url(profile)};
  if (endpoint.region.empty()) endpoint.region = profile.setting("AWS_DEFAULT_REGION", "region");
  if (endpoint.region.empty()) endpoint.region = "us-east-1";
  if (!is_region_name(endpoint.region)) {
    throw Error(fmt::format("\"{}\" is no name of a region", endpoint.region),
                "Set AWS_REGION to one such as eu-west-1.");
  }
  endpoint.bucket_in_host = puts_bucket_in_host(endpoint, profile.setting(nullptr, "s3.addressing_style"));
  endpoint.ca_bundle = profile.setting("AWS_CA_BUNDLE", "ca_bundle");
  if (const std::string text = profile.setting("AWS_MAX_ATTEMPTS", "max_attempts"); !text.empty()) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), endpoint.attempts);
    if (failure != std::errc() || end != text.data() + text.size() || endpoint.attempts == 0) {
      throw Error(fmt::format("\"{}\" is no number of attempts", text), "Set AWS_MAX_ATTEMPTS to 1 or more.");
    }
  }
  return endpoint;
}

std::string S3Endpoint::url(std::string_view key, const S3Query& query) const {
  std::string text = base.empty() ? fmt::format("https://s3.{}.amazonaws.com{}", region,
                                                region.starts_with("cn-") ? ".cn" : "")
                                  : base;
  if (bucket_in_host) {
    text.insert(text.find("//") + 2, bucket + '.');
  } else {
    text += '/' + bucket;
  }
  if (bucket_in_host || !key.empty()) text += '/' + percent_encoded(key, "-._~/");
  char separator = '?';
  for (const auto& [name, value] : query) {
    text += fmt::format("{}{}={}", separator, name, percent_encoded(value, "-._~"));
    separator = '&';
  }
  return text;
}

}  // namespace walsift
