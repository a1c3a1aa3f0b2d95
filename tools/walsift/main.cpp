#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <exception>

#include "base/error.h"
#include "base/log.h"
#include "base/option_names.h"
#include "commands.h"
#include "pg/version/major.h"
#include "storage/archive/file_names.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

// Else the next file that is opened would get that number, and messages or rows with it. Messages may go
// nowhere, but output that is lost must still fail, so standard output is opened for reading.
void fill_closed_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) != -1) continue;
    if (open("/dev/null", descriptor == STDERR_FILENO ? O_WRONLY : O_RDONLY) == -1)
      throw_system_error("open", "/dev/null");
  }
}

// Each of many databases may hold spill files open.
void raise_limit_on_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

ExitStatus run(int argc, char** argv) {
  set_log_format(LogFormat::kPlain);
  fill_closed_descriptors();
  raise_limit_on_open_files();
  set_option_namer([](std::string_view option) { return fmt::format("--{}", option); });
  const std::string version =
      fmt::format("walsift {} (PostgreSQL {} to {})", WALSIFT_VERSION, supported_majors().front().number,
                  supported_majors().back().number);
  if (argc > 0 && base_name(argv[0]) == "pg_waldump") return run_dump(argc, argv, version);
  if (argc > 1 && std::string_view(argv[1]) == "dump") return run_dump(argc - 1, argv + 1, version);

  CommandLine command_line("Turns a PostgreSQL WAL archive into answers and analytics tables.", version);
  command_line.describe(dump_spec());
  add_snapshot_command(command_line);
  add_rows_command(command_line);
  add_extract_command(command_line);
  add_export_command(command_line);
  add_load_command(command_line);
  add_replay_command(command_line);
  add_compare_command(command_line);
  add_status_command(command_line);
  add_verify_command(command_line);
  add_timelines_command(command_line);
  add_explain_command(command_line);
  add_top_command(command_line);
  add_txns_command(command_line);
  return command_line.run(argc, argv);
}

int fail(const std::exception& error, ExitStatus status) {
  log_error(error);
  return static_cast<int>(status);
}

}  // namespace
}  // namespace walsift

int main(int argc, char** argv) {
  using walsift::ExitStatus;
  try {
    return static_cast<int>(walsift::run(argc, argv));
  } catch (const walsift::UsageError& error) {
    return walsift::fail(error, ExitStatus::kWrongUsage);
  } catch (const walsift::WaitStopped& stop) {
    return walsift::fail(stop, stop.following() ? ExitStatus::kComplete : ExitStatus::kFailed);
  } catch (const std::exception& error) {
    return walsift::fail(error, ExitStatus::kFailed);
  }
}
