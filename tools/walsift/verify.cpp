#include <memory>

#include "archive_options.h"
#include "commands.h"
#include "inspect/diagnosis.h"

namespace walsift {
namespace {

struct VerifyArguments {
  ArchiveArguments archive;
  HealthOptions health;
  std::string format = "text";
};

ExitStatus run_verify(const VerifyArguments& arguments) {
  const Archive archive(arguments.archive.required());
  ThreadPool pool(arguments.archive.threads);
  const VerifyReport report = verify_archive(archive, arguments.health, pool);
  File::standard_output().write(to_bytes(
      arguments.format == "json" ? verify_json(report) : verify_text(report, Palette(Stream::kOutput))));
  return report.count(Severity::kError) == 0 ? ExitStatus::kComplete : ExitStatus::kFailed;
}

}  // namespace

void add_verify_command(CommandLine& command_line) {
  auto arguments = std::make_shared<VerifyArguments>();
  Command command =
      command_line.add("verify", "Check every record and file, and say what recovery would reach");
  add_archive_arguments(command, arguments->archive);
  add_timeline_option(command, arguments->health.timeline);
  command.option("--cache", "FILE", arguments->health.cache_path,
                 "Remember what was sound, and read only new or changed files next time");
  command.choice("--format", {"text", "json"}, arguments->format, "Output format");
  command.footer("Exits with 1 if it finds an error. Warnings alone leave it at 0.");
  command.on_run([arguments] { return run_verify(*arguments); });
}

}  // namespace walsift
