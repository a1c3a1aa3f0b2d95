#include "storage/s3/s3_connection.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>

namespace walsift {
namespace {

// Amazon demands this header, which libcurl before 8.0 does not add. It is the hash of an empty body.
constexpr const char* kContentHash =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
constexpr long kConnectSeconds = 10, kStallSeconds = 30, kStallBytesPerSecond = 100;

struct BodySink {
  std::string* body;
  std::size_t limit;
};

std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* target) noexcept {
  const auto& [body, limit] = *static_cast<BodySink*>(target);
  const std::size_t count = std::min(size, limit - body->size());
  body->append(data, count);
  return count;
}

S3Answer::Transfer transfer_of(CURLcode result) {
  switch (result) {
    case CURLE_OK: return S3Answer::Transfer::kWhole;
    case CURLE_WRITE_ERROR: return S3Answer::Transfer::kTooLong;
    case CURLE_ABORTED_BY_CALLBACK: return S3Answer::Transfer::kAborted;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_PEER_FAILED_VERIFICATION: return S3Answer::Transfer::kImpossible;
    default: return S3Answer::Transfer::kBroken;
  }
}

}  // namespace

S3Connection::S3Connection() : curl_(curl_easy_init()) {
  if (curl_ == nullptr) throw Error("could not set up libcurl");
}

S3Connection::~S3Connection() { curl_easy_cleanup(curl_); }

S3Answer S3Connection::get(const S3Call& call) {
  S3Answer answer;
  BodySink sink{&answer.body, call.max_body};
  std::array<char, CURL_ERROR_SIZE> error{};
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, kContentHash),
                                                                   curl_slist_free_all);
  if (!call.keys.token.empty()) {
    curl_slist_append(headers.get(), ("x-amz-security-token: " + call.keys.token).c_str());
  }
  const curl_xferinfo_callback glance = [](void* asked, auto... /*counts*/) {
    return static_cast<const S3Call*>(asked)->should_abort() ? 1 : 0;
  };
  curl_easy_setopt(curl_, CURLOPT_URL, call.url.c_str());
  curl_easy_setopt(curl_, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl_, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", call.region).c_str());
  curl_easy_setopt(curl_, CURLOPT_USERNAME, call.keys.id.c_str());
  curl_easy_setopt(curl_, CURLOPT_PASSWORD, call.keys.secret.c_str());
  curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl_, CURLOPT_USERAGENT, "walsift");
  curl_easy_setopt(curl_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
  curl_easy_setopt(curl_, CURLOPT_BUFFERSIZE, 256L << 10);
  curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, take_body);
  curl_easy_setopt(curl_, CURLOPT_WRITEDATA, &sink);
  curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, glance);
  curl_easy_setopt(curl_, CURLOPT_XFERINFODATA, &call);
  curl_easy_setopt(curl_, CURLOPT_NOPROGRESS, 0L);
  if (call.range) {
    const auto [offset, size] = *call.range;
    curl_easy_setopt(curl_, CURLOPT_RANGE, fmt::format("{}-{}", offset, offset + size - 1).c_str());
    answer.body.reserve(call.max_body);
  }
  if (!call.ca_bundle.empty()) {
    curl_easy_setopt(curl_, CURLOPT_CAINFO, call.ca_bundle.c_str());
    curl_easy_setopt(curl_, CURLOPT_CAPATH, nullptr);
  }

  const CURLcode result = curl_easy_perform(curl_);
  answer.transfer = transfer_of(result);
  if (result != CURLE_OK) answer.trouble = error[0] != 0 ? error.data() : curl_easy_strerror(result);
  curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &answer.status);
  if (answer.status != 0) {
    answer.etag = header("ETag");
    answer.content_range = header("Content-Range");
    answer.content_length = header("Content-Length");
    answer.bucket_region = header("x-amz-bucket-region");
  }
  curl_easy_reset(curl_);  // It keeps the connection, and forgets the keys and the pointers into this frame.
  return answer;
}

std::string S3Connection::header(const char* name) const {
  curl_header* found = nullptr;
  return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

}  // namespace walsift
