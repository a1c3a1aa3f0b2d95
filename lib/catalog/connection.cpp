#include "catalog/connection.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/on_demand.h"

namespace walsift {
namespace {

constexpr const char* kLibpq = "libpq.so.5";
WALSIFT_ON_DEMAND(kLibpq, PQclear);
WALSIFT_ON_DEMAND(kLibpq, PQconnectdbParams);
WALSIFT_ON_DEMAND(kLibpq, PQerrorMessage);
WALSIFT_ON_DEMAND(kLibpq, PQexec);
WALSIFT_ON_DEMAND(kLibpq, PQfinish);
WALSIFT_ON_DEMAND(kLibpq, PQgetisnull);
WALSIFT_ON_DEMAND(kLibpq, PQgetvalue);
WALSIFT_ON_DEMAND(kLibpq, PQntuples);
WALSIFT_ON_DEMAND(kLibpq, PQresultStatus);
WALSIFT_ON_DEMAND(kLibpq, PQserverVersion);
WALSIFT_ON_DEMAND(kLibpq, PQstatus);

std::string last_error(const PGconn* connection) {
  std::string message(trim(PQerrorMessage(connection)));
  std::erase(message, '\t');
  std::ranges::replace(message, '\n', ' ');
  return message;
}

PGconn* connect(const std::string& dsn) {
  const std::array<const char*, 4> keywords = {"fallback_application_name", "dbname", "client_encoding",
                                               nullptr};
  const std::array<const char*, 4> values = {"walsift", dsn.c_str(), "SQL_ASCII", nullptr};
  return PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1);
}

}  // namespace

QueryResult::QueryResult(pg_result* result) : result_(result, PQclear) {}

int QueryResult::rows() const { return PQntuples(result_.get()); }

std::optional<std::string_view> QueryResult::at(int row, int column) const {
  if (PQgetisnull(result_.get(), row, column) != 0) return std::nullopt;
  return PQgetvalue(result_.get(), row, column);
}

std::int64_t QueryResult::integer(int row, int column) const {
  return std::strtoll(text(row, column).data(), nullptr, 10);  // NOLINT: libpq's values end in a NUL
}

Connection::Connection(const std::string& dsn) : connection_(connect(dsn), PQfinish) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) {
    throw Error(
        "could not connect to PostgreSQL: " + last_error(connection_.get()),
        "--dsn takes what psql takes, such as \"host=db1 dbname=shop user=me\"; a password can come from "
        "PGPASSWORD or ~/.pgpass. With no server, use --base-backup.");
  }
}

int Connection::major() const { return PQserverVersion(connection_.get()) / 10000; }

QueryResult Connection::query(const std::string& sql) {
  PGresult* const raw_result = PQexec(connection_.get(), sql.c_str());
  QueryResult result(raw_result);
  const ExecStatusType status = PQresultStatus(raw_result);
  if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
    throw Error("could not read the catalog: " + last_error(connection_.get()),
                "The role needs the right to read pg_catalog, which every role has by default.");
  }
  return result;
}

}  // namespace walsift
