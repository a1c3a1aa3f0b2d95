#include "sink/clickhouse/client.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/option_names.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kShortestPause = 10ms;

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, FreeWith<Free>>;
using Url = Owned<CURLU, curl_url_cleanup>;

// An answer means that the work is done, and a file that does not match its table is an error.
constexpr std::array kSettings = {"wait_end_of_query=1",
                                  "async_insert=0",
                                  "mutations_sync=2",
                                  "alter_sync=2",
                                  "insert_null_as_default=1",
                                  "input_format_null_as_default=0",
                                  "input_format_skip_unknown_fields=0",
                                  "input_format_native_allow_types_conversion=0",
                                  "max_query_size=67108864",
                                  "max_table_size_to_drop=0"};

enum Code : std::uint16_t {
  kNoSuchColumn = 16,
  kUnknownName = 47,
  kTypeMismatch = 53,
  kTableExists = 57,
  kUnknownTable = 60,
  kUnknownDatabase = 81,
  kIncorrectData = 117,
  kReadOnly = 164,
  kPasswordRequired = 194,
  kSameQueryId = 216,
  kOutOfMemory = 241,
  kNoSession = 372,
  kSessionInUse = 373,
  kAccessDenied = 497,
  kLoginFailed = 516,
};

// clang-format off
constexpr auto kTransientCodes = std::to_array<int>({
    3, 33, 209, 210,     // the connection broke
    159, 236, 319, 394,  // timed out, aborted, of unknown status, cancelled
    75, 243,             // a file cannot be written
    202, 252, 439, 745,  // too many queries, parts or threads; overloaded
    242, 517, 999,       // a replica is read-only or behind, or Keeper is away
    kSameQueryId, kOutOfMemory});
// clang-format on

constexpr std::array kTransientFailures = {
    CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,
    CURLE_GOT_NOTHING,          CURLE_SEND_ERROR,      CURLE_RECV_ERROR,   CURLE_SSL_CONNECT_ERROR};

std::string remedy_for(int code) {
  switch (code) {
    case kPasswordRequired:
    case kLoginFailed: return worded("Set CLICKHOUSE_USER and CLICKHOUSE_PASSWORD, or give <password-file>.");
    case kReadOnly:
    case kAccessDenied: return "Grant the account what the message names, and run again.";
    case kTableExists: return "Rename or drop the table that is in the way, and run again.";
    case kNoSuchColumn:
    case kTypeMismatch:
    case kUnknownTable:
    case kUnknownDatabase:
    case kIncorrectData:
      return worded(
          "If the table was changed in ClickHouse, undo that and run again, or begin a new export with "
          "<initial-load>.");
    default: return "Once that is put right, the same command goes on where this one stopped.";
  }
}

std::string url_part(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(url, part, &text, 0);
  const Owned<char, curl_free> owned(text);
  return text != nullptr ? text : "";
}

// The URL is never repeated in a message, as it may hold a password.
Url parse_url(const std::string& text) {
  Url url(curl_url());
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, std::string(trim(text)).c_str(), 0) == CURLUE_OK;
  const std::string scheme = url_part(url.get(), CURLUPART_SCHEME);
  if (!parsed || (scheme != "http" && scheme != "https")) {
    throw UsageError(worded("<url> is not an http:// or https:// address"),
                     "Give ClickHouse's HTTP interface, such as http://localhost:8123.");
  }
  if (!url_part(url.get(), CURLUPART_PASSWORD).empty() || !url_part(url.get(), CURLUPART_USER).empty() ||
      url_part(url.get(), CURLUPART_QUERY).find("password=") != std::string::npos) {
    throw UsageError(worded("<url> holds credentials, which other users can see in the list of processes"),
                     remedy_for(kLoginFailed));
  }
  return url;
}

template <class T>
T leading_number(std::string_view text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::size_t collect(char* data, std::size_t /*one*/, std::size_t size, void* body) {
  constexpr std::size_t kMaxBody = 64 << 20;
  auto& text = *static_cast<std::string*>(body);
  if (text.size() < kMaxBody) text.append(data, size);
  return size;
}

// libcurl would send a request again by itself if a connection that it has used before breaks.
int send_once(void* sent, char* /*server*/, char* /*client*/, int /*server_port*/, int /*client_port*/) {
  return std::exchange(*static_cast<bool*>(sent), true) ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

// ClickHouse goes on to quote the statement or the data.
std::string_view gist(std::string_view message) {
  constexpr std::size_t kMaxSize = 400;
  message = trim(message);
  return message.substr(0, std::min({message.find('\n'), message.find(": while executing"), kMaxSize}));
}

}  // namespace

bool ClickHouseError::names_something_missing() const {
  return code_ == kUnknownDatabase || code_ == kUnknownTable || code_ == kUnknownName ||
         code_ == kNoSuchColumn;
}

struct Client::Handles {
  Url url;
  Owned<CURL, curl_easy_cleanup> curl;
  std::array<char, CURL_ERROR_SIZE> error{};
};

struct Client::Response {
  CURLcode result = CURLE_OK;
  long status = 0;
  std::string body;
};

Client::Client(ConnectionOptions options)
    : options_(std::move(options)), handles_(std::make_unique<Handles>()) {
  handles_->url = parse_url(options_.url);
  const std::string port = url_part(handles_->url.get(), CURLUPART_PORT);
  server_ = fmt::format("ClickHouse at {}{}{}", url_part(handles_->url.get(), CURLUPART_HOST),
                        port.empty() ? "" : ":", port);
  handles_->curl.reset(curl_easy_init());
  CURL* const curl = handles_->curl.get();
  if (curl == nullptr) throw Error("could not set up libcurl");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  // A statement may take hours, so only the kernel's probes can tell that the server is gone.
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "walsift");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, handles_->error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
  curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, send_once);
  const curl_xferinfo_callback keep_waiting = [](void* client, auto... /*counts*/) {
    return static_cast<Client*>(client)->out_of_time() ? 1 : 0;
  };
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, keep_waiting);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!options_.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (!options_.user.empty() || !options_.password.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, options_.user.empty() ? "default" : options_.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, options_.password.c_str());
  }
}

Client::~Client() = default;

std::string Client::request_url(const std::string& sql) {
  const Url url(curl_url_dup(handles_->url.get()));
  const auto add = [&](const std::string& parameter) {
    curl_url_set(url.get(), CURLUPART_QUERY, parameter.c_str(), CURLU_APPENDQUERY | CURLU_URLENCODE);
  };
  for (const char* setting : kSettings) add(setting);
  if (!query_id_.empty()) {
    add("query_id=" + query_id_);
    add("session_id=" + session_id_);
    add(fmt::format("session_timeout={}", kSessionLife.count()));
    if (has_session_) add("session_check=1");
  }
  // Never the same twice: after a crash a server may know a token whose rows it lost. Doubles collapse
  // anyway.
  add(fmt::format("insert_deduplication_token={}-{}", query_id_,
                  std::chrono::system_clock::now().time_since_epoch().count()));
  if (!sql.empty()) add("query=" + sql);
  return url_part(url.get(), CURLUPART_URL);
}

Client::Response Client::post(const std::string& sql_in_url, Bytes body) {
  if (out_of_time()) throw Stopped();
  CURL* const curl = handles_->curl.get();
  const Owned<curl_slist, curl_slist_free_all> headers(curl_slist_append(nullptr, "Expect:"));
  curl_slist_append(headers.get(), "Content-Type: application/octet-stream");
  if (!sql_in_url.empty()) curl_slist_append(headers.get(), "Content-Encoding: zstd");
  Response response;
  curl_easy_setopt(curl, CURLOPT_URL, request_url(sql_in_url).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
  bool sent = false;
  curl_easy_setopt(curl, CURLOPT_PREREQDATA, &sent);
  response.result = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  answered_ |= response.status != 0;
  if (response.result == CURLE_ABORTED_BY_CALLBACK && out_of_time()) throw Stopped();
  if (response.result == CURLE_ABORTED_BY_CALLBACK || is_cut_off(response)) {
    response.result = CURLE_GOT_NOTHING;
    handles_->error.front() = 0;
  }
  check(response);
  return response;
}

std::string_view Client::header(const char* name) const {
  curl_header* found = nullptr;
  if (curl_easy_header(handles_->curl.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return {};
  return found->value;
}

// To libcurl, a connection that ends among the headers has brought an empty answer.
bool Client::is_cut_off(const Response& response) const {
  long version = 0;
  curl_easy_getinfo(handles_->curl.get(), CURLINFO_HTTP_VERSION, &version);
  return response.result == CURLE_OK && response.body.empty() && version < CURL_HTTP_VERSION_2_0 &&
         header("Content-Length").empty() && header("Transfer-Encoding").empty();
}

// A failed statement can come with status 200.
void Client::check(const Response& response) const {
  int code = response.status == 0 ? 0 : leading_number<int>(header("X-ClickHouse-Exception-Code"));
  if (code == kNoSession) throw ServerChanged();
  if (code == kSessionInUse) code = kSameQueryId;
  if (code != 0) {
    // A full disk comes under many codes.
    const bool disk_full = response.body.find("No space left on device") != std::string::npos ||
                           response.body.find("NOT_ENOUGH_SPACE") != std::string::npos;
    throw ClickHouseError(fmt::format("{} says: {}", server_, gist(response.body)), remedy_for(code), code,
                          disk_full || std::ranges::count(kTransientCodes, code) > 0);
  }
  if (response.result != CURLE_OK) {
    const bool untrusted = response.result == CURLE_PEER_FAILED_VERIFICATION;
    const char* const detail = handles_->error.data();
    throw ClickHouseError(
        fmt::format("no answer from {}: {}", server_,
                    *detail != 0 ? detail : curl_easy_strerror(response.result)),
        untrusted ? worded("Give its authority's certificate with <ca-file>.")
                  : worded("Check <url> and the server. The same command goes on where this one stopped."),
        0, std::ranges::count(kTransientFailures, response.result) > 0);
  }
  if (response.status != 200 || header("X-ClickHouse-Query-Id").empty()) {
    throw ClickHouseError(
        fmt::format("the answer from {} is not ClickHouse's own (HTTP status {}): {}", server_,
                    response.status, gist(response.body)),
        worded("<url> must name ClickHouse's HTTP interface, which is usually on port 8123 or 8443."), 0,
        response.status == 429 || (response.status >= 502 && response.status <= 504));
  }
}

void Client::connect() {
  retrying([&] {
    try {
      post({}, to_bytes("SELECT 1"));
    } catch (const ClickHouseError& error) {
      if (!answered_ || !error.transient()) throw;
    }
  });
}

void Client::take_over(std::string query_id) {
  query_id_ = std::move(query_id);
  // It stays the same, so that all servers behind a load balancer come to know it.
  if (session_id_.empty())
    session_id_ =
        fmt::format("{}-{}", query_id_, std::chrono::system_clock::now().time_since_epoch().count());
  answered_ = true;  // another connection has, to get this far
  has_session_ = false;
  run("SELECT 1");
  has_session_ = true;
}

std::string Client::run(const std::string& sql) {
  std::string body;
  retrying([&] { body = post({}, to_bytes(sql)).body; });
  return body;
}

// An insert reserves its space. ALTER does not, and has been seen to succeed with the table's definition cut
// off.
void Client::change(const std::string& sql, const std::string& done) {
  constexpr std::string_view kHasSpace =
      "SELECT throwIf(filesystemAvailable() < 8 * 1024 * 1024, 'No space left on device') FORMAT Null";
  retrying([&] {
    post({}, to_bytes(kHasSpace));
    if (done.empty() || post({}, to_bytes(done)).body == "0\n") post({}, to_bytes(sql));
  });
}

void Client::insert(const std::string& sql, Bytes zstd_body, std::uint64_t rows) {
  Response response;
  retrying([&] { response = post(sql, zstd_body); });
  constexpr std::string_view kField = R"("written_rows":")";
  const std::string_view summary = header("X-ClickHouse-Summary");
  const std::size_t at = summary.find(kField);
  const auto written =
      at == std::string_view::npos ? 0 : leading_number<std::uint64_t>(summary.substr(at + kField.size()));
  if (written < rows || !response.body.empty()) {
    throw ClickHouseError(fmt::format("{} confirmed {} of {} rows", server_, written, rows),
                          "A proxy in between must pass on the header X-ClickHouse-Summary.", 0, false);
  }
}

bool Client::out_of_time() {
  if (stopping() && !deadline_) deadline_ = Clock::now() + 5s;
  return deadline_ && Clock::now() > *deadline_;
}

void Client::retrying(const std::function<void()>& attempt) {
  constexpr int kMemoryAttempts = 5;
  std::optional<Clock::time_point> failing_since;
  Clock::duration pause = kShortestPause;
  for (int attempts = 1;; ++attempts, pause = std::min<Clock::duration>(2 * pause, 5s)) {
    try {
      return attempt();
    } catch (const ClickHouseError& error) {
      // An earlier statement may run for as long as it needs to. A server that never answered is likelier a
      // typo.
      if (!failing_since || error.code() == kSameQueryId) failing_since = Clock::now();
      const auto patience =
          answered_ ? options_.retry_for : std::min<decltype(options_.retry_for)>(options_.retry_for, 2s);
      if (!error.transient() || Clock::now() - *failing_since > patience ||
          (error.code() == kOutOfMemory && attempts >= kMemoryAttempts)) {
        throw;
      }
      // A healthy server may free the id only just after it has answered.
      if (stopping() && error.code() != kSameQueryId) throw Stopped();
      if (options_.on_retry && answered_ && (error.code() != kSameQueryId || pause > 1s))
        options_.on_retry(error);
    }
    rest_until(Clock::now() + pause);
  }
}

// It rests a little even after a stop, or the wait for a query id would flood the server.
void Client::rest_until(Clock::time_point end) const {
  std::this_thread::sleep_for(kShortestPause);
  while (Clock::now() < end && !stopping()) std::this_thread::sleep_for(kShortestPause);
}

}  // namespace walsift
