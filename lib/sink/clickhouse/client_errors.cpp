#include "sink/clickhouse/client_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/human.h"
#include "base/option_names.h"

namespace walsift {
namespace {

// clang-format off
constexpr auto kTransientCodes = std::to_array<int>({
    3, 33, 209, 210, 279,          // the connection broke
    159, 236, 319, 394, 473,       // timed out, aborted, of unknown status, cancelled, a lock is taken
    75, 243, 499,                  // a file or an object cannot be written
    202, 252, 439, 692, 745,       // too many queries, parts, threads or mutations; overloaded
    242, 517, 667, 733,            // a replica is read-only, behind or starting
    225, 244, 999,                 // Keeper is away
    254, 285, 286, 289,            // too few replicas are there, or have the rows
    ClickHouseError::kSameQueryId, ClickHouseError::kOutOfMemory});
// clang-format on

// ClickHouse goes on to quote the statement or the data.
std::string_view gist(std::string_view message) {
  constexpr std::size_t kMaxSize = 400;
  message = trim(message);
  return message.substr(0, std::min({message.find('\n'), message.find(": while executing"), kMaxSize}));
}

bool mentions(std::string_view message, std::string_view words) {
  return message.find(words) != std::string_view::npos;
}

}  // namespace

bool ClickHouseError::names_something_missing() const {
  return code_ == kUnknownDatabase || code_ == kUnknownTable || code_ == kUnknownName ||
         code_ == kNoSuchColumn;
}

bool ClickHouseError::exceeds_own_memory() const {
  return code_ == kOutOfMemory && !mentions(cause(), "(total)");
}

std::string remedy_for(int code) {
  using enum ClickHouseError::Code;
  switch (code) {
    case kPasswordRequired:
    case kLoginFailed: return worded("Set CLICKHOUSE_USER and CLICKHOUSE_PASSWORD, or give <password-file>.");
    case kReadOnly:
    case kAccessDenied: return "Grant the account what the message names, and run again.";
    case kTableExists: return "Rename or drop the table that is in the way, and run again.";
    case kTooFewReplicas:
      return worded(
          "Bring the replicas back, or add ?insert_quorum=0 to <url> and trust the one that is left with the "
          "rows.");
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

// A full disk comes under many codes, and a mutation that has failed under that of one that must wait.
ClickHouseError server_error(const std::string& server, int code, std::string_view message) {
  const bool is_disk_full =
      mentions(message, "No space left on device") || mentions(message, "NOT_ENOUGH_SPACE");
  const bool awaits_replica = code == ClickHouseError::kUnfinished &&
                              (mentions(message, "replicas are inactive") || mentions(message, "shutdown"));
  return {fmt::format("{} says: {}", server, gist(message)), remedy_for(code), code,
          is_disk_full || awaits_replica || std::ranges::count(kTransientCodes, code) > 0};
}

ClickHouseError proxy_error(const std::string& server, long status, std::string_view body, std::size_t sent) {
  if (status == 413) {
    return {fmt::format("a proxy before {} refuses a request of {} as too large", server, size_text(sent)),
            "Lift its limit on a request's body (in nginx: client_max_body_size 0), and run again.", 0,
            false};
  }
  return {fmt::format("the answer from {} is not ClickHouse's own (HTTP status {}): {}", server, status,
                      gist(body)),
          worded("<url> must name ClickHouse's HTTP interface, which is usually on port 8123 or 8443."), 0,
          status == 408 || status == 429 || (status >= 502 && status <= 504) || status == 524};
}

}  // namespace walsift
