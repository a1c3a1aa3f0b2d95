// The parts of Client that find out what has become of a statement whose answer was lost.

#include <fmt/core.h>

#include <cstdlib>

#include "sink/clickhouse/client_requests.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongStatement = 5s;
constexpr auto kLogDelay = 20s;  // system.query_log is written every 7.5 s by default

ClickHouseError still_running(const std::string& server) {
  return {fmt::format("{} is still busy with an earlier statement", server), "",
          ClickHouseError::kSameQueryId, true};
}

}  // namespace

// A statement that was sent, and whose outcome is not known.
struct Client::LostAnswer {
  std::string mark;       // empty if there is none
  bool was_long = false;  // or it is simply sent again
  std::optional<Clock::time_point> ended;
  int unknown = 0;  // how many long attempts have left no trace
};

// A server refuses a query id that is in use, but knows nothing of the others behind a load balancer.
void Client::await_earlier_attempts() {
  const std::string& cluster = options_.habits->balanced_over;
  if (cluster.empty()) {
    ask("SELECT 1");
    return;
  }
  const Response running = ask(fmt::format(
      "SELECT count() FROM clusterAllReplicas({}, system.processes) WHERE query_id = {} AND query_kind != "
      "'Select' SETTINGS skip_unavailable_shards = 1 FORMAT TabSeparated",
      sql::text(cluster), sql::text(query_id_)));
  if (running.body != "0\n") throw still_running(server_);
}

void Client::attempt(const std::string& sql, LostAnswer& lost) {
  const std::string mark = unique_mark(query_id_);
  const Clock::time_point began = Clock::now();
  try {
    post({.body = to_bytes(sql), .mark = mark});
  } catch (const ClickHouseError& error) {
    if (error.code() == 0) lost = {mark, Clock::now() - began > kLongStatement, {}, lost.unknown};
    throw;
  }
}

// The exception code and the message, or nothing.
std::string Client::look_up(const LostAnswer& lost) {
  const std::string& cluster = options_.habits->balanced_over;
  const std::string log = cluster.empty()
                              ? "system.query_log"
                              : fmt::format("clusterAllReplicas({}, system.query_log)", sql::text(cluster));
  std::string row;
  try {
    row = ask(fmt::format("SELECT exception_code, exception FROM {} WHERE event_date >= yesterday() AND "
                          "log_comment = {} AND is_initial_query AND type != 'QueryStart' LIMIT 1 "
                          "SETTINGS skip_unavailable_shards = 1 FORMAT TabSeparatedRaw",
                          log, sql::text(lost.mark)))
              .body;
  } catch (const ClickHouseError& error) {
    if (error.transient()) throw;
    return {};
  }
  if (row.empty() && Clock::now() - *lost.ended < kLogDelay) throw still_running(server_);
  return row;
}

bool Client::has_succeeded(LostAnswer& lost) {
  constexpr int kUnknownAttempts = 3;
  if (lost.mark.empty()) return false;
  try {
    await_earlier_attempts();
  } catch (const ClickHouseError& error) {
    lost.was_long |= error.code() == ClickHouseError::kSameQueryId;
    throw;
  }
  if (!lost.ended) lost.ended = Clock::now();
  const std::string row = lost.was_long ? look_up(lost) : "";
  lost.mark.clear();
  if (const auto code = static_cast<int>(std::strtol(row.c_str(), nullptr, 10)); code != 0)
    throw server_error(server_, code, std::string_view(row).substr(row.find('\t') + 1));
  if (row.empty() && lost.was_long && ++lost.unknown == kUnknownAttempts) {
    throw Error(fmt::format("the connection to {} ends each time before a long statement does", server_),
                "Raise the idle timeout of the proxy in between, or let walsift look up the outcome: enable "
                "system.query_log, and grant SELECT on it.");
  }
  return !row.empty();
}

void Client::execute(const std::string& sql) {
  LostAnswer lost;
  retrying([&] {
    if (!has_succeeded(lost)) attempt(sql, lost);
  });
}

// An insert reserves its space. ALTER does not, and has been seen to succeed with the table's definition cut
// off.
void Client::change(const std::string& sql, const std::string& done) {
  constexpr std::string_view kHasSpace =
      "SELECT throwIf(filesystemAvailable() < 8 * 1024 * 1024, 'No space left on device') FORMAT Null";
  LostAnswer lost;
  retrying([&] {
    if (has_succeeded(lost)) return;
    ask(kHasSpace);
    if (done.empty() || ask(done).body == "0\n") attempt(sql, lost);
  });
}

}  // namespace walsift
