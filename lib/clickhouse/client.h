#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace walsift {

struct ConnectionOptions {
  std::string url;
  std::string user, password;
  std::string ca_file;  // instead of the system's certificates
  std::chrono::duration<double> retry_for{300};
  const std::atomic<bool>* stop = nullptr;  // ends the retries
  std::function<void(const Error&)> on_retry;
};

// The server's exception code, or 0 if there was no answer from it.
class ClickHouseError : public Error {
 public:
  ClickHouseError(std::string cause, std::string remedy, int code, bool transient)
      : Error(std::move(cause), std::move(remedy)), code_(code), transient_(transient) {}

  int code() const { return code_; }
  bool transient() const { return transient_; }

 private:
  int code_;
  bool transient_;
};

// One connection to ClickHouse's HTTP interface.
class Client {
 public:
  // Throws UsageError for a bad URL. It does not connect yet.
  explicit Client(ConnectionOptions options);
  ~Client();

  // The server runs one statement with this id at a time. So one that a killed run left running cannot
  // overtake ours.
  void set_query_id(std::string id) { query_id_ = std::move(id); }

  // Each makes one attempt. When it fails, the statement may or may not have taken effect.
  std::string query(const std::string& sql);
  void insert(const std::string& sql, Bytes body, bool is_zstd, std::uint64_t rows);

  // Repeats `attempt`, ever more slowly, while it fails in a way that may pass.
  void retrying(const std::function<void()>& attempt);

 private:
  struct Handles;
  struct Response;

  Response post(const std::string& sql_in_url, Bytes body, bool is_zstd);
  std::string request_url(const std::string& sql);
  void check(const Response& response) const;
  std::string_view header(const char* name) const;

  ConnectionOptions options_;
  std::unique_ptr<Handles> handles_;
  std::string server_;  // for messages
  std::string query_id_;
  bool answered_ = false;
};

}  // namespace walsift
