#include "clickhouse_options.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/ascii.h"
#include "base/utf8.h"
#include "stop_signal.h"

namespace walsift {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe)
std::string take_variable(const char* name) {
  const char* const found = std::getenv(name);
  std::string value = found != nullptr ? found : "";
  ::unsetenv(name);
  return value;
}
// NOLINTEND(concurrency-mt-unsafe)

// Spaces may be part of a password; what an editor adds is not.
std::string read_password(const std::string& path) {
  const std::string content = read_file(path);
  try {
    const std::string_view text = without_byte_order_mark(content);
    return std::string(text.substr(0, text.find_first_of("\r\n")));
  } catch (const Error& error) {
    throw UsageError(fmt::format("\"{}\"", path), error.cause(), error.remedy());
  }
}

Command::Take name_into(const std::string& option, std::string& target) {
  return [option, &target](const std::string& text) {
    target = trim(text);
    if (target.empty()) throw UsageError(option + " takes a name");
  };
}

}  // namespace

LoadOptions ClickHouseArguments::prepare(const std::string& folder, bool follow) const {
  if (load.urls.empty() && !dry_run) {
    throw UsageError("--url is required", "Give ClickHouse's HTTP interface, such as http://localhost:8123.");
  }
  LoadOptions options = load;
  options.folder = folder;
  ConnectionOptions& connection = options.connection;
  connection.user = take_variable("CLICKHOUSE_USER");
  connection.password = take_variable("CLICKHOUSE_PASSWORD");
  if (!password_file.empty()) connection.password = read_password(password_file);
  if (follow) connection.retry_for = decltype(connection.retry_for)::max();
  connection.stop = [&stop = stop_on_signal()] { return stop.load(); };
  return options;
}

void add_clickhouse_options(Command& command, ClickHouseArguments& arguments) {
  LoadOptions& load = arguments.load;
  command.repeated_option(
      "--url", "URL", [&load](const std::string& url) { load.urls.push_back(url); },
      "ClickHouse's HTTP interface, such as http://localhost:8123; one for each shard");
  command.option("--target-database", "NAME", name_into("--target-database", load.target.database),
                 "The database in ClickHouse, which is made if need be (default: default)");
  command.option("--password-file", "FILE", arguments.password_file, "Its first line is the password");
  command.option("--ca-file", "FILE", load.connection.ca_file, "Trust these certificates, not the system's");
  command.option("--cluster", "NAME", name_into("--cluster", load.target.cluster),
                 "Make replicated tables ON CLUSTER, and Distributed ones over shards");
  command.flag("--take-over", load.target.takes_over,
               "Replace tables that another export feeds, as after pg_upgrade");
  command.flag("--prune", load.prune, "Delete batches once ClickHouse has them");
  command.flag("--dry-run", arguments.dry_run, "Print the SQL, and change nothing");
  command.footer("The account comes from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.");
}

}  // namespace walsift
