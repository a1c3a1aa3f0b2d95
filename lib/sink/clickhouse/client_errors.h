// What ClickHouse's failures mean: which may pass, and what the user can do about the others.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace walsift {

// The server's exception code, or 0 if there was no answer from it.
class ClickHouseError : public Error {
 public:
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
    kTooFewReplicas = 285,
    kUnfinished = 341,
    kNoSession = 372,
    kSessionInUse = 373,
    kThrown = 395,  // by the function throwIf
    kAccessDenied = 497,
    kLoginFailed = 516,
  };

  ClickHouseError(std::string cause, std::string remedy, int code, bool transient)
      : Error(std::move(cause), std::move(remedy)), code_(code), transient_(transient) {}

  int code() const { return code_; }
  bool transient() const { return transient_; }
  bool names_something_missing() const;  // a database, a table or a column
  bool exceeds_own_memory() const;       // and not the server's, which others may give back

 private:
  int code_;
  bool transient_;
};

std::string remedy_for(int code);

ClickHouseError server_error(const std::string& server, int code, std::string_view message);
// For an answer that is not ClickHouse's own, to a request of `sent` bytes.
ClickHouseError proxy_error(const std::string& server, long status, std::string_view body, std::size_t sent);

}  // namespace walsift
