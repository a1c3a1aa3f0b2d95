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
#include "sink/clickhouse/client_requests.h"
#include "sink/clickhouse/row_stream.h"
#include "sink/columnar/compressor.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kShortestPause = 10ms;
constexpr const char* kCodeHeader = "X-ClickHouse-Exception-Code";

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, FreeWith<Free>>;
using Url = Owned<CURLU, curl_url_cleanup>;

constexpr std::array kTransientFailures = {
    CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,
    CURLE_GOT_NOTHING,          CURLE_SEND_ERROR,      CURLE_RECV_ERROR,   CURLE_SSL_CONNECT_ERROR};

// An answer means that the work is done, and a file that does not match its table is an error.
constexpr std::array kSettings = {"async_insert=0",
                                  "insert_null_as_default=1",
                                  "input_format_null_as_default=0",
                                  "input_format_skip_unknown_fields=0",
                                  "input_format_native_allow_types_conversion=0",
                                  "max_query_size=67108864",
                                  "max_partitions_per_insert_block=0",
                                  "max_partition_size_to_drop=0",
                                  "max_table_size_to_drop=0"};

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
                     remedy_for(ClickHouseError::kLoginFailed));
  }
  return url;
}

template <class T>
T leading_number(std::string_view text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// libcurl would send a request again by itself if a connection that it has used before breaks.
int send_once(void* sent, char* /*server*/, char* /*client*/, int /*server_port*/, int /*client_port*/) {
  return std::exchange(*static_cast<bool*>(sent), true) ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

// Memory is not given back within milliseconds.
std::chrono::steady_clock::duration least_pause(const ClickHouseError& error) {
  return error.code() == ClickHouseError::kOutOfMemory ? 100ms : kShortestPause;
}

// A value of 0 would let a statement overtake the one before it.
bool url_decides(const std::string& query, std::string_view setting) {
  const std::string name = "&" + std::string(setting.substr(0, setting.find('=') + 1));
  const std::size_t at = ("&" + query).rfind(name);
  return at != std::string::npos && (!name.ends_with("_sync=") || query[at + name.size() - 1] != '0');
}

}  // namespace

struct Client::Handles {
  Url url;
  Owned<CURL, curl_easy_cleanup> curl;
  std::array<char, CURL_ERROR_SIZE> error{};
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
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  // A proxy resets HTTP/2 streams in ways that cannot be told from faults.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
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

std::string Client::request_url(const Request& request) {
  const Url url(curl_url_dup(handles_->url.get()));
  const std::string given = url_part(url.get(), CURLUPART_QUERY);
  const auto add = [&](const std::string& parameter) {
    curl_url_set(url.get(), CURLUPART_QUERY, parameter.c_str(), CURLU_APPENDQUERY | CURLU_URLENCODE);
  };
  if (request.is_bare) return url_part(url.get(), CURLUPART_URL);
  if (!request.take) add("wait_end_of_query=1");
  for (const char* setting : kSettings) add(setting);
  for (const std::string& setting : options_.habits->settings) {
    if (!url_decides(given, setting)) add(setting);
  }
  if (!query_id_.empty()) add("query_id=" + query_id_);
  // Servers that share their storage lose nothing when one takes another's place.
  if (!query_id_.empty() && options_.habits->balanced_over.empty()) {
    add("session_id=" + session_id_);
    add(fmt::format("session_timeout={}", kSessionLife.count()));
    if (has_session_) add("session_check=1");
  }
  // Never the same twice: after a crash a server may know a token whose rows it lost. Doubles collapse
  // anyway.
  add("insert_deduplication_token=" + unique_mark(query_id_));
  if (!request.mark.empty()) add("log_comment=" + request.mark);
  if (!request.sql.empty()) add("query=" + request.sql);
  return url_part(url.get(), CURLUPART_URL);
}

std::string unique_mark(const std::string& query_id) {
  return fmt::format("{}-{}", query_id, std::chrono::system_clock::now().time_since_epoch().count());
}

std::size_t Client::receive(char* data, std::size_t /*one*/, std::size_t size, void* response) {
  constexpr std::size_t kMaxBody = 64 << 20;
  auto& answer = *static_cast<Response*>(response);
  curl_easy_getinfo(answer.client->handles_->curl.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  if (!answer.request->take || answer.status != 200 || !answer.client->header(kCodeHeader).empty()) {
    if (answer.body.size() < kMaxBody) answer.body.append(data, size);
    return size;
  }
  try {
    answer.request->take(to_bytes(std::string_view(data, size)));
    return size;
  } catch (...) {
    answer.failure = std::current_exception();
    return 0;
  }
}

Client::Response Client::ask(std::string_view sql) { return post({.body = to_bytes(sql)}); }

Client::Response Client::post(const Request& request) {
  if (out_of_time()) throw Stopped();
  CURL* const curl = handles_->curl.get();
  const Owned<curl_slist, curl_slist_free_all> headers(curl_slist_append(nullptr, "Expect:"));
  curl_slist_append(headers.get(), "Content-Type: application/octet-stream");
  if (!request.sql.empty()) curl_slist_append(headers.get(), "Content-Encoding: zstd");
  Response response{this, &request};
  curl_easy_setopt(curl, CURLOPT_URL, request_url(request).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response);
  bool sent = false;
  curl_easy_setopt(curl, CURLOPT_PREREQDATA, &sent);
  response.result = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  answered_ |= response.status != 0;
  if (response.failure) std::rethrow_exception(response.failure);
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
  return response.result == CURLE_OK && response.body.empty() && header("Content-Length").empty() &&
         header("Transfer-Encoding").empty();
}

// A failed statement can come with status 200.
void Client::check(const Response& response) const {
  int code = response.status == 0 ? 0 : leading_number<int>(header(kCodeHeader));
  if (code == ClickHouseError::kNoSession) throw ServerChanged();
  if (code == ClickHouseError::kSessionInUse) code = ClickHouseError::kSameQueryId;
  if (code != 0) throw server_error(server_, code, response.body);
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
  if (response.status != 200 || header("X-ClickHouse-Query-Id").empty())
    throw proxy_error(server_, response.status, response.body, response.request->body.size());
}

void Client::connect() {
  retrying([&] {
    try {
      post({.body = to_bytes("SELECT 1"), .is_bare = true});
    } catch (const ClickHouseError& error) {
      if (!answered_ || !error.transient()) throw;
    }
  });
}

std::string Client::version() {
  std::string body;
  retrying(
      [&] { body = post({.body = to_bytes("SELECT version() FORMAT TabSeparated"), .is_bare = true}).body; });
  return body;
}

void Client::take_over(std::string query_id) {
  query_id_ = std::move(query_id);
  // It stays the same, so that all servers behind a load balancer come to know it.
  if (session_id_.empty()) session_id_ = unique_mark(query_id_);
  answered_ = true;  // another connection has, to get this far
  has_session_ = false;
  retrying([&] { await_earlier_attempts(); });
  has_session_ = true;
}

std::string Client::run(const std::string& sql) {
  std::string body;
  retrying([&] { body = ask(sql).body; });
  return body;
}

void Client::insert(const std::string& sql, Bytes zstd_body, std::uint64_t rows) {
  constexpr std::size_t kLongestInUrl = 2000;  // proxies allow some kilobytes, and escapes triple a byte
  Request request{.body = zstd_body, .sql = sql};
  Buffer joined;
  if (sql.size() > kLongestInUrl) {  // ClickHouse reads on from the URL into the body
    const std::shared_ptr<Compressor> compressor = Compressor::borrow();
    request.sql.resize(sql.find(' '));
    compressor->input().append(sql.substr(request.sql.size()) + "\n");
    joined.append(compressor->compress());
    joined.append(zstd_body);
    request.body = joined.bytes();
  }
  Response response;
  bool is_repeated = false;
  retrying([&] {
    if (std::exchange(is_repeated, true) && !options_.habits->balanced_over.empty()) await_earlier_attempts();
    response = post(request);
  });
  const std::string_view summary = header("X-ClickHouse-Summary");
  const auto count = [&](std::string_view field) {
    const std::size_t at = summary.find(field);
    return at == std::string_view::npos ? 0
                                        : leading_number<std::uint64_t>(summary.substr(at + field.size()));
  };
  // A shard writes only its share of what it reads.
  const std::uint64_t confirmed =
      count(sql.find(") SELECT ") == std::string::npos ? R"("written_rows":")" : R"("read_rows":")");
  if (confirmed < rows || !response.body.empty()) {
    throw ClickHouseError(fmt::format("{} confirmed {} of {} rows", server_, confirmed, rows),
                          "A proxy in between must pass on the header X-ClickHouse-Summary.", 0, false);
  }
}

void Client::read_rows(const std::string& values, const std::string& rest,
                       const std::function<void(Bytes)>& take) {
  const std::string sql = RowStream::query(values, rest);
  retrying([&] {
    RowStream stream(server_, take);
    post({.body = to_bytes(sql), .take = [&](Bytes piece) { stream.add(piece); }});
    stream.end();
  });
}

bool Client::out_of_time() {
  if (stopping() && !deadline_) deadline_ = Clock::now() + 5s;
  return deadline_ && Clock::now() > *deadline_;
}

void Client::retrying(const std::function<void()>& attempt) {
  constexpr int kMemoryAttempts = 5;
  std::optional<Clock::time_point> failing_since;
  Clock::duration pause = kShortestPause;
  for (int out_of_memory = 0;; pause = std::min<Clock::duration>(2 * pause, 5s)) {
    try {
      return attempt();
    } catch (const ClickHouseError& error) {
      // An earlier statement may run for as long as it needs to. A server that never answered is likelier a
      // typo.
      if (!failing_since || error.code() == ClickHouseError::kSameQueryId) failing_since = Clock::now();
      const auto patience =
          answered_ ? options_.retry_for : std::min<decltype(options_.retry_for)>(options_.retry_for, 2s);
      if (!error.transient() || Clock::now() - *failing_since > patience ||
          (error.exceeds_own_memory() && ++out_of_memory == kMemoryAttempts)) {
        throw;
      }
      pause = std::max(pause, least_pause(error));
      // A healthy server may free the id only just after it has answered.
      if (stopping() && error.code() != ClickHouseError::kSameQueryId) throw Stopped();
      if (options_.on_retry && answered_ && (error.code() != ClickHouseError::kSameQueryId || pause > 1s))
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
