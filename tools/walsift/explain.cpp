#include <memory>

#include "archive_options.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/report/diagnosis.h"
#include "rows/source/source_cluster.h"

namespace walsift {
namespace {

struct ExplainArguments {
  ArchiveArguments archive;
  ExplainOptions explain;
  std::string format = "text";
};

ExitStatus run_explain(ExplainArguments& arguments) {
  ExplainOptions& options = arguments.explain;
  const bool json = arguments.format == "json";
  options.print.format = json ? RowFormat::kJson : RowFormat::kText;
  options.print.palette = Palette(Stream::kOutput);
  ArchiveOptions archive_options = arguments.archive.required();
  if (options.log_paths.empty() && options.message.empty() && options.data_directory.empty()) {
    throw UsageError("there is nothing to explain", "Give --log FILE, --message TEXT or --data-dir DIR.");
  }
  archive_options.hints.source = [&] {
    if (options.source.given() || options.data_directory.empty()) return cluster_of(options.source);
    return cluster_of({.backups = {{options.data_directory}}});
  };
  Archive archive(archive_options);
  ThreadPool pool(arguments.archive.threads);
  const Explanation explanation = explain(archive, options, pool);
  File::standard_output().write(
      to_bytes(json ? explain_json(explanation) : explain_text(explanation, options.print.palette)));
  if (explanation.verdict.outcome == Verdict::Outcome::kUndecided) return ExitStatus::kSomethingUnknown;
  return explanation.verdict.outcome == Verdict::Outcome::kHarmless ? ExitStatus::kComplete
                                                                    : ExitStatus::kFailed;
}

}  // namespace

void add_explain_command(CommandLine& command_line) {
  auto arguments = std::make_shared<ExplainArguments>();
  ExplainOptions& options = arguments->explain;
  Command command =
      command_line.add("explain", "Say why a standby, a recovery or a subscriber is stuck, and what to do");
  add_archive_arguments(command, arguments->archive);
  command.repeated_option(
      "--log", "FILE",
      [&options](const std::string& path) { options.log_paths.push_back(path == "-" ? "/dev/stdin" : path); },
      "The server's log, as it or its platform saves it, or - for standard input; repeats, oldest first");
  command.option("--message", "TEXT", options.message,
                 "A message pasted from the log, or what pg_rewind printed");
  command.option("--data-dir", "DIR", options.data_directory,
                 "The server's data directory: its position and its slots");
  add_timeline_option(command, options.timeline);
  add_source_options(command, options.source);
  command.option("--dbname", "NAME", options.source.database, "The database, if the backup has several");
  command.choice("--format", {"text", "json"}, arguments->format, "Output format");
  command.footer("Exits with 0 if all is harmless, 1 for a problem, and 3 if it cannot tell.");
  command.on_run([arguments] { return run_explain(*arguments); });
}

}  // namespace walsift
