// ClickHouse's HTTP interface, with retries.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace walsift {

struct ConnectionOptions {
  std::string url;
  std::string user, password;
  std::string ca_file;  // instead of the system's certificates
  std::chrono::duration<double> retry_for{300};
  std::function<bool()> stop;                  // once true, requests have a few more seconds
  std::function<void(const Error&)> on_retry;  // called from several threads
};

// The time after `ConnectionOptions::stop` has run out.
struct Stopped : std::exception {
  const char* what() const noexcept override { return "stopped while waiting for ClickHouse"; }
};

// ClickHouse is not the one that was last spoken to: it was restarted, restored or swapped for another. It
// may lack what it has confirmed since its ledger was written.
struct ServerChanged : std::exception {
  const char* what() const noexcept override { return "ClickHouse was restarted or replaced"; }
};

// The server's exception code, or 0 if there was no answer from it.
class ClickHouseError : public Error {
 public:
  static constexpr int kThrown = 395;  // by the function throwIf

  ClickHouseError(std::string cause, std::string remedy, int code, bool transient)
      : Error(std::move(cause), std::move(remedy)), code_(code), transient_(transient) {}

  int code() const { return code_; }
  bool transient() const { return transient_; }
  bool names_something_missing() const;  // a database, a table or a column

 private:
  int code_;
  bool transient_;
};

// One connection to ClickHouse's HTTP interface. It repeats a request, ever more slowly, while that fails in
// a way that may pass. So a statement may take effect more than once.
class Client {
 public:
  static constexpr std::chrono::seconds kSessionLife{3600};  // the most that a server allows by default

  // Throws UsageError for a bad URL. It does not connect yet.
  explicit Client(ConnectionOptions options);
  ~Client();

  // Throws if the address or the account is wrong. A server that is only in trouble passes.
  void connect();

  // The server runs one statement with an id at a time. This waits for any that a killed run left under
  // `query_id`, and uses it from then on, so that no attempt can overtake a later statement.
  // It also opens a session, which only this server process knows: another refuses all later requests, and
  // they throw ServerChanged. So does this one, once the session has been idle for `kSessionLife`.
  void take_over(std::string query_id);

  std::string run(const std::string& sql);
  // For DDL. If there is a query `done`, each attempt is made only if that gives 0.
  void change(const std::string& sql, const std::string& done = {});
  void insert(const std::string& sql, Bytes zstd_body, std::uint64_t rows);

 private:
  using Clock = std::chrono::steady_clock;
  struct Handles;
  struct Response;

  Response post(const std::string& sql_in_url, Bytes body);
  std::string request_url(const std::string& sql);
  bool is_cut_off(const Response& response) const;
  void check(const Response& response) const;
  std::string_view header(const char* name) const;
  void retrying(const std::function<void()>& attempt);
  void rest_until(Clock::time_point end) const;
  bool stopping() const { return options_.stop && options_.stop(); }
  bool out_of_time();

  ConnectionOptions options_;
  std::unique_ptr<Handles> handles_;
  std::string server_;  // for messages
  std::string query_id_, session_id_;
  bool has_session_ = false;
  bool answered_ = false;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace walsift
