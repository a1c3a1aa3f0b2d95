// The options that name a ClickHouse server.
#pragma once

#include "command_line.h"
#include "sink/clickhouse/loader.h"

namespace walsift {

// What the commands that write to ClickHouse take.
struct ClickHouseArguments {
  LoadOptions load;
  std::string password_file;
  bool dry_run = false;

  // Reads the credentials, and takes the password out of the environment that other programs would inherit.
  // Call it before any thread starts.
  LoadOptions prepare(const std::string& folder, bool follow) const;
};

void add_clickhouse_options(Command& command, ClickHouseArguments& arguments);

}  // namespace walsift
