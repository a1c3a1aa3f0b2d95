#include <memory>

#include "archive_options.h"
#include "commands.h"
#include "inspect/report/diagnosis.h"

namespace walsift {
namespace {

struct TimelinesArguments {
  ArchiveArguments archive;
  HealthOptions health;
  std::string format = "text";
};

ExitStatus run_timelines(TimelinesArguments& arguments) {
  if (arguments.archive.no_cache) arguments.health.cache_path.clear();
  const Archive archive(arguments.archive.required());
  ThreadPool pool(arguments.archive.threads);
  const TimelineTree tree = build_timeline_tree(examine_archive(archive, arguments.health, pool));
  File::standard_output().write(to_bytes(
      arguments.format == "json" ? timelines_json(tree) : timelines_text(tree, Palette(Stream::kOutput))));
  return tree.damaged ? ExitStatus::kFailed : ExitStatus::kComplete;
}

}  // namespace

void add_timelines_command(CommandLine& command_line) {
  auto arguments = std::make_shared<TimelinesArguments>();
  Command command =
      command_line.add("timelines", "Draw the tree of timelines, and count the commits left behind");
  add_archive_arguments(command, arguments->archive);
  add_timeline_option(command, arguments->health.timeline);
  command.option("--cache", "FILE", arguments->health.cache_path, "Share the cache of `walsift verify`");
  command.choice("--format", {"text", "json"}, arguments->format, "Output format");
  command.on_run([arguments] { return run_timelines(*arguments); });
}

}  // namespace walsift
