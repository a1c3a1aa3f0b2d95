#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "commands.h"
#include "sink/export/folder_status.h"

namespace walsift {
namespace {

struct StatusArguments {
  std::vector<std::string> folders;
  std::string format = "text";
};

ExitStatus run_status(const StatusArguments& arguments) {
  if (arguments.folders.size() != 1)
    throw UsageError("status takes one folder", "Give the folder that --out was given.");
  const std::vector<FolderStatus> exports = read_status(arguments.folders.front());
  File::standard_output().write(
      to_bytes(arguments.format == "json" ? status_json(exports) : status_text(exports)));
  return std::ranges::all_of(exports, &FolderStatus::is_sound) ? ExitStatus::kComplete
                                                               : ExitStatus::kSomethingUnknown;
}

}  // namespace

void add_status_command(CommandLine& command_line) {
  auto arguments = std::make_shared<StatusArguments>();
  Command command = command_line.add("status", "Show how far each table of an export or a replay is");
  command.operands("DIR", arguments->folders, "The folder of an export or a replay");
  command.choice("--format", {"text", "json"}, arguments->format, "Output format");
  command.on_run([arguments] { return run_status(*arguments); });
}

}  // namespace walsift
