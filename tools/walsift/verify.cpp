#include <fmt/core.h>

#include <ctime>
#include <memory>

#include "archive_options.h"
#include "base/duration.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/report/diagnosis.h"
#include "metrics.h"

namespace walsift {
namespace {

struct VerifyArguments {
  ArchiveArguments archive;
  VerifyOptions verify;
  std::string format = "text";
  std::string metrics_path;
};

double parse_max_age(const std::string& text) {
  const std::optional<double> seconds = parse_duration(text);
  if (seconds && *seconds > 0) return *seconds;
  throw UsageError(fmt::format("--max-age takes a length of time, not \"{}\"", text),
                   "Give it with its unit, as in 90s, 15min, 1h30min or 2d.");
}

std::vector<Metric> outcome_metrics(std::size_t errors, std::size_t warnings) {
  return {
      {"verify_errors", "Errors that verify found, or 1 if it could not run", static_cast<double>(errors)},
      {"verify_warnings", "Warnings that verify gave", static_cast<double>(warnings)},
      {"verify_timestamp_seconds", "When verify last ran", static_cast<double>(std::time(nullptr))}};
}

std::vector<Metric> verify_metrics(const Verification& verification) {
  std::vector<Metric> all =
      outcome_metrics(verification.count(Severity::kError), verification.count(Severity::kWarning));
  for (const ClusterReport& report : verification.clusters) {
    // Alerts on the age or the backups of a cluster that has been replaced would never end.
    if (report.cluster.successor && verification.clusters.size() > 1) continue;
    const std::string cluster = fmt::format("system_id=\"{}\"", report.health.identity.system_id);
    all.insert(all.end(), {{"verify_last_write_timestamp_seconds",
                            "Time of the newest commit or checkpoint in the archive",
                            unix_seconds(report.last_write.value_or(0)), cluster},
                           {"verify_backups", "Base backups that the archive names",
                            static_cast<double>(report.backups.size()), cluster},
                           {"verify_restorable_backups", "Those of them that it can restore",
                            static_cast<double>(report.restorable_backups()), cluster},
                           {"verify_segments", "Segments in the archive",
                            static_cast<double>(report.health.segments), cluster}});
  }
  return all;
}

// The last run's good news must not outlive an archive that cannot even be opened.
Verification verify_or_note_failure(const VerifyArguments& arguments) {
  const ArchiveOptions& archive = arguments.archive.required();
  try {
    ThreadPool pool(arguments.archive.threads);
    return verify_clusters(archive, arguments.verify, pool);
  } catch (const std::exception&) {
    try {
      if (!arguments.metrics_path.empty()) write_metrics_file(arguments.metrics_path, outcome_metrics(1, 0));
    } catch (const Error& error) {
      print_warning(error.summary());
    }
    throw;
  }
}

ExitStatus run_verify(VerifyArguments& arguments) {
  if (arguments.archive.no_cache) arguments.verify.health.cache_path.clear();
  arguments.verify.finds_last_write = !arguments.metrics_path.empty();
  const Verification verification = verify_or_note_failure(arguments);
  File::standard_output().write(to_bytes(arguments.format == "json"
                                             ? verify_json(verification)
                                             : verify_text(verification, Palette(Stream::kOutput))));
  if (!arguments.metrics_path.empty())
    write_metrics_file(arguments.metrics_path, verify_metrics(verification));
  return verification.count(Severity::kError) == 0 ? ExitStatus::kComplete : ExitStatus::kFailed;
}

}  // namespace

void add_verify_command(CommandLine& command_line) {
  auto arguments = std::make_shared<VerifyArguments>();
  VerifyOptions& options = arguments->verify;
  Command command =
      command_line.add("verify", "Check every record and file, and say what recovery would reach");
  add_archive_arguments(command, arguments->archive);
  add_timeline_option(command, options.health.timeline);
  command.flag("--backups", options.reads_backups,
               "Read the backups too: every file and every page against its checksum");
  command.repeated_option(
      "--base-backup", "PATH", [&options](const std::string& path) { options.backup_paths.push_back(path); },
      "Judge this backup too, besides a repository's; may be repeated");
  command.option("--cache", "FILE", options.health.cache_path,
                 "Remember what was sound, and read only new or changed files next time");
  command.option(
      "--max-age", "AGE", [&options](const std::string& text) { options.max_age = parse_max_age(text); },
      "Fail if the newest commit or checkpoint is older than this, as in 15min or 2h");
  command.option("--metrics", "FILE", arguments->metrics_path, "Write the outcome here, for Prometheus");
  command.choice("--format", {"text", "json"}, arguments->format, "Output format");
  command.footer("Exits with 1 if it finds an error. Warnings alone leave it at 0.");
  command.on_run([arguments] { return run_verify(*arguments); });
}

}  // namespace walsift
