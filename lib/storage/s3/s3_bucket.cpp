#include "storage/s3/s3_bucket.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

#include "base/ascii.h"
#include "base/terminal.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxListingSize = std::size_t{16} << 20, kMaxComplaintSize = std::size_t{64} << 10;
constexpr unsigned kQuietFailures = 3;  // S3 fails a request now and then as a matter of course
constexpr const char* kCheckServer =
    "This is not the end of the archive. Check the network, the server and AWS_ENDPOINT_URL, and run it "
    "again.";

std::optional<std::uint64_t> take_number(std::string_view& text) {
  std::uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number;
}

// Some servers answer a range with status 200, so the headers decide which bytes have come. Of a body that
// was cut, the part that came is kept.
std::optional<std::string> take_part(S3Answer& answer, ByteRange range, S3Part& part) {
  if (answer.status == 416) return std::nullopt;
  std::optional<std::uint64_t> first = 0;
  std::string_view size = answer.content_length;
  if (std::string_view text = answer.content_range; answer.status == 206 || !text.empty()) {
    first = consume(text, "bytes ") ? take_number(text) : std::nullopt;
    size = text.substr(text.find('/') + 1);
  }
  const std::optional<std::uint64_t> object_size = take_number(size);
  if (object_size && *object_size <= range.offset && answer.content_range.empty()) return std::nullopt;
  if (!object_size || first != range.offset || *object_size < range.offset) {
    return "the answer is not the range of bytes that was asked for";
  }
  const std::uint64_t expected = std::min(range.size, *object_size - range.offset);
  if (answer.body.empty() && expected > 0) return "the answer was cut off";
  answer.body.resize(std::min<std::uint64_t>(answer.body.size(), expected));
  part = {std::move(answer.body), std::string(etag_in(answer.etag)), object_size};
  return std::nullopt;
}

bool is_passing(long status, std::string_view code) {
  constexpr std::array<std::string_view, 4> kCodes = {"RequestTimeout", "SlowDown", "Throttling",
                                                      "ThrottlingException"};
  return (status >= 500 && status != 501) || status == 408 || status == 429 ||
         std::ranges::find(kCodes, code) != kCodes.end();
}

const char* remedy_for_code(long status, std::string_view code) {
  if (code == "NoSuchBucket") return "Check the bucket's name, and AWS_ENDPOINT_URL.";
  if (code == "RequestTimeTooSkewed") return "Set this machine's clock right.";
  if (code == "InvalidObjectState") return "Restore the object from its archival storage class first.";
  if (status == 401 || status == 403 || code.find("Token") != std::string_view::npos) {
    return "Check the keys and AWS_REGION. They need s3:ListBucket and s3:GetObject, and must not have "
           "expired.";
  }
  return "Check that AWS_ENDPOINT_URL and AWS_REGION are those of the bucket.";
}

// Requests that failed together must not all come back at the same moment.
Patience::Clock::duration with_jitter(Patience::Clock::duration pause) {
  std::random_device dice;
  return pause * (75 + static_cast<int>(dice() % 50)) / 100;
}

}  // namespace

S3Bucket::S3Bucket(const std::string& name, Patience patience)
    : patience_(std::move(patience)), name_(name), endpoint_(S3Endpoint::of(name, AwsProfile::load())) {
  address_ = endpoint_.base + '/' + name;
  attempts_ = endpoint_.attempts;
}

S3ListingPage S3Bucket::list(const S3Query& query) {
  S3ListingPage page;
  insist({.query = query, .take = [&](S3Answer& answer) -> std::optional<std::string> {
            if (answer.transfer != S3Answer::Transfer::kWhole) return "the listing was cut off";
            std::optional<S3ListingPage> parsed = parse_s3_listing(answer.body);
            if (!parsed) return "the answer is no listing of S3";
            page = std::move(*parsed);
            return std::nullopt;
          }});
  return page;
}

S3Part S3Bucket::read(const std::string& key, ByteRange range) { return read_part(key, range, nullptr); }

S3Part S3Bucket::try_reading(const std::string& key, ByteRange range, const std::atomic<bool>& cancelled) {
  return read_part(key, range, &cancelled);
}

S3Part S3Bucket::read_part(const std::string& key, ByteRange range, const std::atomic<bool>* cancelled) {
  S3Part part;
  insist({.key = key,
          .range = range,
          .take = [&](S3Answer& answer) { return take_part(answer, range, part); },
          .cancelled = cancelled});
  return part;
}

void S3Bucket::insist(const Request& request) {
  Backoff pauses(50ms, patience_.follow ? 10s : 5s);
  for (unsigned failures = 1, mendings = 0;; ++failures) {
    const std::optional<Failure> failure = attempt(request);
    if (!failure) break;
    if (failure->outlook == Failure::Outlook::kMended && ++mendings <= kQuietFailures) continue;
    const std::string cause = fmt::format("could not {} \"{}\": {}", request.range ? "read" : "list",
                                          url_of(request), failure->cause);
    // What a follower could once read, it will again: someone renews the keys, or puts the policy back.
    const bool may_pass = failure->outlook == Failure::Outlook::kMayPass;
    const bool goes_on = patience_.follow ? may_pass || has_worked_ : may_pass && failures < attempts_;
    if (!goes_on || request.cancelled != nullptr) throw Interruption(cause, failure->remedy);
    if (failures > kQuietFailures) outage_.raise(cause + "; trying again");
    patience_.pause(with_jitter(pauses.next()));
  }
  has_worked_ = true;
  outage_.clear(fmt::format("s3://{} answers again", name_));
}

std::optional<S3Bucket::Failure> S3Bucket::attempt(const Request& request) {
  try {
    const S3Call call = call_for(request);
    std::unique_ptr<S3Connection> connection = connections_.take();
    if (!connection) connection = std::make_unique<S3Connection>();
    S3Answer answer = connection->get(call);
    connections_.give(std::move(connection));

    if (answer.transfer == S3Answer::Transfer::kAborted) throw WaitStopped(patience_.follow);
    if (answer.transfer == S3Answer::Transfer::kImpossible) {
      return Failure{answer.trouble,
                     "Check AWS_ENDPOINT_URL. For a certificate of your own, set AWS_CA_BUNDLE."};
    }
    if (answer.status == 200 || (request.range && (answer.status == 206 || answer.status == 416))) {
      const std::optional<std::string> flaw = request.take(answer);
      if (!flaw) return std::nullopt;
      return Failure{*flaw, kCheckServer, Failure::Outlook::kMayPass};
    }
    if (answer.transfer == S3Answer::Transfer::kBroken) {
      return Failure{answer.trouble, kCheckServer, Failure::Outlook::kMayPass};
    }
    return judge_refusal(request, call, answer);
  } catch (const Interruption&) {
    throw;
  } catch (const MissingFileError&) {
    throw;
  } catch (const Error& no_keys) {
    return Failure{no_keys.summary(), no_keys.remedy(),
                   has_worked_ ? Failure::Outlook::kMayPass : Failure::Outlook::kLasts};
  }
}

S3Call S3Bucket::call_for(const Request& request) {
  S3Call call{.keys = keyring_.current(), .range = request.range};
  call.max_body =
      request.range ? std::max<std::size_t>(request.range->size, kMaxComplaintSize) : kMaxListingSize;
  // A request that works may finish, so that a run that is told to stop can end its transaction.
  call.should_abort = [this, &request, grace = Patience::Clock::now() + 2s] {
    return (request.cancelled != nullptr && *request.cancelled) ||
           (patience_.stop_requested() && Patience::Clock::now() > grace);
  };
  const std::lock_guard lock(mutex_);
  call.url = endpoint_.url(request.key, request.query);
  call.region = endpoint_.region;
  call.ca_bundle = endpoint_.ca_bundle;
  return call;
}

S3Bucket::Failure S3Bucket::judge_refusal(const Request& request, const S3Call& call,
                                          const S3Answer& answer) {
  const auto [code, message, named_region] = parse_s3_complaint(answer.body);
  if (request.range && answer.status == 404 && code == "NoSuchKey") {
    throw MissingFileError(fmt::format("\"{}\" is missing", url_of(request)));
  }
  Failure failure{fmt::format("the server answers with status {}", answer.status),
                  remedy_for_code(answer.status, code)};
  if (!code.empty()) {
    failure.cause += printable(fmt::format(", {:.60}: {:.300}", code, call.keys.hidden_in(message)));
  }
  const std::string& region = answer.bucket_region.empty() ? named_region : answer.bucket_region;
  if (is_passing(answer.status, code)) {
    failure = {failure.cause, kCheckServer, Failure::Outlook::kMayPass};
  } else if (region != call.region && is_region_name(region)) {
    const std::lock_guard lock(mutex_);
    endpoint_.region = region;
    failure.outlook = Failure::Outlook::kMended;
  } else if ((answer.status == 400 || answer.status == 401 || answer.status == 403) &&
             keyring_.replace(call.keys)) {
    failure.outlook = Failure::Outlook::kMended;
  }
  return failure;
}

std::string S3Bucket::url_of(const Request& request) const {
  return fmt::format("s3://{}/{}", name_, request.range ? request.key : request.query.at("prefix"));
}

}  // namespace walsift
