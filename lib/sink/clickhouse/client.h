// ClickHouse's HTTP interface, with retries.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "sink/clickhouse/client_errors.h"

namespace walsift {

// What a kind of server needs from each of its clients.
struct ServerHabits {
  std::vector<std::string> settings = {"mutations_sync=2", "alter_sync=2"};  // unless the URL has them
  std::string balanced_over;  // the cluster, if each request may reach another of its servers
};

struct ConnectionOptions {
  std::string url;
  std::string user, password;
  std::string ca_file;  // instead of the system's certificates
  std::chrono::duration<double> retry_for{300};
  std::function<bool()> stop;                  // once true, requests have a few more seconds
  std::function<void(const Error&)> on_retry;  // called from several threads
  std::shared_ptr<ServerHabits> habits = std::make_shared<ServerHabits>();  // copies share them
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
  // It sends no settings, which an old server would refuse.
  std::string version();
  const std::string& server() const { return server_; }  // for messages
  // For all clients with these options, none of which may be in use.
  void set_habits(ServerHabits habits) const { *options_.habits = std::move(habits); }

  // The server runs one statement with an id at a time. This waits for any that a killed run left under
  // `query_id`, and uses it from then on, so that no attempt can overtake a later statement.
  // It also opens a session, which only this server process knows: another refuses all later requests, and
  // they throw ServerChanged. So does this one, once the session has been idle for `kSessionLife`.
  void take_over(std::string query_id);

  std::string run(const std::string& sql);
  // For a statement with no result, which may take long. If a proxy gives up on it, it is awaited and its
  // outcome is looked up, as another attempt would only end in the same way.
  void execute(const std::string& sql);
  // The same for DDL. If there is a query `done`, each attempt is made only if that gives 0.
  void change(const std::string& sql, const std::string& done = {});
  void insert(const std::string& sql, Bytes zstd_body, std::uint64_t rows);
  // Hands out the rows of `SELECT values rest` in RowBinary as they come. A retry gives some of them again.
  void read_rows(const std::string& values, const std::string& rest, const std::function<void(Bytes)>& take);

 private:
  using Clock = std::chrono::steady_clock;
  struct Handles;
  struct Request;
  struct Response;
  struct LostAnswer;

  Response post(const Request& request);
  Response ask(std::string_view sql);
  std::string request_url(const Request& request);
  void await_earlier_attempts();
  void attempt(const std::string& sql, LostAnswer& lost);
  bool has_succeeded(LostAnswer& lost);
  std::string look_up(const LostAnswer& lost);
  static std::size_t receive(char* data, std::size_t one, std::size_t size, void* response);
  bool is_cut_off(const Response& response) const;
  void check(const Response& response) const;
  std::string_view header(const char* name) const;
  void retrying(const std::function<void()>& attempt);
  void rest_until(Clock::time_point end) const;
  bool stopping() const { return options_.stop && options_.stop(); }
  bool out_of_time();

  ConnectionOptions options_;
  std::unique_ptr<Handles> handles_;
  std::string server_;
  std::string query_id_, session_id_;
  bool has_session_ = false;
  bool answered_ = false;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace walsift
