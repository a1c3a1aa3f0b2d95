// Queries to a live server.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pg_conn;
struct pg_result;

namespace walsift {

class QueryResult {
 public:
  explicit QueryResult(pg_result* result);

  int rows() const;
  // Empty for NULL.
  std::optional<std::string_view> at(int row, int column) const;
  std::string_view text(int row, int column) const { return at(row, column).value_or(""); }
  std::int64_t integer(int row, int column) const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// A libpq connection that gives text in the server's own encoding.
class Connection {
 public:
  // A `database` takes the place of the DSN's. No error shows a password.
  explicit Connection(const std::string& dsn, const std::string& database = {});

  int major() const;
  QueryResult query(const std::string& sql);

 private:
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

// The DSN itself if it holds no password, else its other settings.
std::string dsn_without_password(const std::string& dsn);

}  // namespace walsift
