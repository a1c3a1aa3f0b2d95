#include "catalog/source/connection.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/option_names.h"

namespace walsift {
namespace {

std::string last_error(const PGconn* connection) {
  std::string message(trim(PQerrorMessage(connection)));
  std::erase(message, '\t');
  std::ranges::replace(message, '\n', ' ');
  return message;
}

using DsnSettings = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

// libpq would end the password there, and take the rest for the host, the port or the database.
bool has_unescaped_password(std::string_view dsn) {
  if (!consume(dsn, "postgresql://") && !consume(dsn, "postgres://")) return false;
  const std::size_t stop = dsn.find_first_of("@/");
  if (stop == std::string_view::npos || dsn.substr(0, stop).find(':') == std::string_view::npos) return false;
  const std::size_t at = dsn.find('@', stop + 1);
  return at != std::string_view::npos && dsn.find('=', dsn.find('?', stop)) > at;
}

// Null for a database's bare name. libpq's own messages quote what it cannot read, which may be a password.
DsnSettings parse_dsn(const std::string& dsn) {
  DsnSettings settings(PQconninfoParse(dsn.c_str(), nullptr), PQconninfoFree);
  if (settings ? !has_unescaped_password(dsn) : dsn.find_first_of("=@") == std::string::npos) return settings;
  throw UsageError(
      "the DSN cannot be read, and is not shown as it may hold a password",
      "Write \"host=db1 dbname=shop user=me\", with single quotes around a value that has spaces, "
      "or postgresql://me@db1/shop, with %40, %2F and %25 for @, / and % in a password.");
}

PGconn* connect(const std::string& dsn, const std::string& database) {
  parse_dsn(dsn);
  const std::array<const char*, 5> keywords = {"fallback_application_name", "dbname", "dbname",
                                               "client_encoding", nullptr};
  const std::array<const char*, 5> values = {"walsift", dsn.c_str(), database.c_str(), "SQL_ASCII", nullptr};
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

Connection::Connection(const std::string& dsn, const std::string& database)
    : connection_(connect(dsn, database), PQfinish) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) {
    throw Error(
        "could not connect to PostgreSQL: " + last_error(connection_.get()),
        worded(
            "<dsn> takes what psql takes, such as \"host=db1 dbname=shop user=me\"; a password can come from "
            "PGPASSWORD or ~/.pgpass. With no server, use <base-backup>."));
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

std::string dsn_without_password(const std::string& dsn) {
  const DsnSettings settings = parse_dsn(dsn);
  std::string others;
  bool has_password = false;
  for (const PQconninfoOption* each = settings.get(); each != nullptr && each->keyword != nullptr; ++each) {
    if (each->val == nullptr) continue;
    if (*each->dispchar == '*' || std::string_view(each->keyword).starts_with("scram_")) {
      has_password = true;
      continue;
    }
    others.append(each->keyword).append("=");
    for (const char c : std::string_view(each->val)) {
      if (is_space(c) || c == '\'' || c == '\\') others += '\\';
      others += c;
    }
    others += *each->val == '\0' ? "'' " : " ";
  }
  if (!has_password) return dsn;
  if (others.empty()) return "postgresql://";
  others.pop_back();
  return others;
}

}  // namespace walsift
