#include <fmt/core.h>

#include <algorithm>
#include <type_traits>

#include "archive_options.h"
#include "base/ascii.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/txns/script_context.h"
#include "name_options.h"
#include "rows/cluster/decode_databases.h"
#include "rows/source/snapshot_source.h"
#include "rows/source/source_cluster.h"
#include "sink/text/print_sink.h"
#include "sink/text/script/script.h"
#include "stop_signal.h"

namespace walsift {
namespace {

struct RowsArguments {
  ArchiveArguments archive;
  DecodeArguments decoding;
  ChangeChoice choice;
  std::string format = "text";
  std::string on_conflict;

  bool wants_script() const { return format == "sql" || format == "undo"; }
};

template <class Sink>
class ReportingSink final : public Sink {
 public:
  template <class... Arguments>
  ReportingSink(DecodeReport& report, bool shows_progress, Arguments&&... arguments)
      : Sink(std::forward<Arguments>(arguments)...), report_(report), shows_progress_(shows_progress) {}

  void begin(const DecodeStart& start) override {
    Sink::begin(start);
    report_.begin(start);
  }
  void progress(Lsn read, Lsn end) override {
    if (shows_progress_) report_.progress(read, end);
    warn_so_far();
  }
  void load_progress(std::uint64_t done, std::uint64_t total) override {
    if (shows_progress_) report_.load_progress(done, total);
  }
  void idle() override {
    Sink::idle();
    warn_so_far();
  }

 private:
  void warn_so_far() {
    if constexpr (std::is_same_v<Sink, PrintSink>) {
      const DecodeSummary& printed = Sink::printed();
      for (const std::string& warning : printed.warnings) report_.warn_if_following(warning);
      if (printed.gaps > 0)
        report_.warn_if_following("the output has a gap, where the WAL cannot show all changes");
      if (printed.rows_with_unknowns > 0) report_.warn_if_following("some rows have unknown values");
    }
  }

  DecodeReport& report_;
  bool shows_progress_;
};

Op parse_op(std::string_view text) {
  for (const Op op : {Op::kInsert, Op::kUpdate, Op::kDelete, Op::kTruncate, Op::kReload, Op::kDdl}) {
    if (to_lower(text) == op_name(op)) return op;
  }
  throw UsageError(fmt::format("--op does not know \"{}\"", text),
                   "Choose from insert, update, delete, truncate, reload and ddl.");
}

DecodeSummary print_rows(const RowsArguments& arguments, Archive& archive, ThreadPool& pool,
                         DecodeReport& report) {
  const PrintOptions options{arguments.format == "json" ? RowFormat::kJson : RowFormat::kText,
                             arguments.choice, Palette(Stream::kOutput),
                             arguments.decoding.decode.memory / 4};
  File out = File::standard_output();
  ReportingSink<PrintSink> sink(report, !is_terminal(Stream::kOutput), options, pool, out);
  const DecodeArguments& decoding = arguments.decoding;
  DecodeSummary summary = decoding.databases.spans_databases()
                              ? decode_databases(archive, decoding.decode, decoding.databases, pool, sink)
                              : decode_changes(archive, decoding.decode, pool, sink);
  // A table that does not exist is the better explanation of an xid that has no change.
  if (arguments.choice.filter.matches_nothing()) report.report_unmatched();
  sink.finish(summary);
  return summary;
}

DecodeSummary write_script(const RowsArguments& arguments, Archive& archive, ThreadPool& pool,
                           DecodeReport& report) {
  const DecodeOptions& decode = arguments.decoding.decode;
  ScriptOptions options{.undo = arguments.format == "undo"};
  if (const auto* const name = std::ranges::find(kOnConflictNames, arguments.on_conflict);
      name != kOnConflictNames.end())
    options.on_conflict = static_cast<OnConflict>(name - kOnConflictNames.begin());
  ReportingSink<ScriptSink> sink(report, true, arguments.choice, options);
  DecodeSummary summary = decode_changes(archive, decode, pool, sink);
  if (arguments.choice.filter.matches_nothing()) report.report_unmatched();
  add_context(wal_source(archive, decode.range.timeline, pool), decode.source, summary.start, sink);
  add_later_changes(archive, decode, pool, summary, sink);
  report.clear_progress();
  File out = File::standard_output();
  sink.write(out, summary);
  return summary;
}

ExitStatus run_rows(RowsArguments& arguments) {
  DecodeOptions& decode = arguments.decoding.decode;
  ArchiveOptions archive_options = arguments.archive.required();
  archive_options.near = decode.range.start;
  const std::optional<File> snapshot =
      arguments.wants_script() ? keep_piped_snapshot(decode.source) : std::nullopt;
  arguments.choice.filter = arguments.decoding.prepare(archive_options);
  if (decode.follow && arguments.format == "undo") {
    throw UsageError("--format undo starts with the last change, so it cannot --follow");
  }
  if (!arguments.on_conflict.empty() && !arguments.wants_script())
    throw UsageError("--on-conflict is for scripts", "Add --format sql or --format undo.");
  if (arguments.wants_script()) require_one_database(arguments.decoding.databases, "a script");
  decode.source.money_as_in_c = arguments.wants_script();
  if (decode.follow) decode.stop = &stop_on_signal();
  archive_options.patience.follow = decode.follow;
  archive_options.patience.stop = decode.stop;

  archive_options.hints.source = [&] { return cluster_of(decode.source); };
  Archive archive(archive_options);
  ThreadPool pool(arguments.archive.threads);
  DecodeReport report(arguments.choice.filter);
  report.listen_to(decode);
  return report.finish(arguments.wants_script() ? write_script(arguments, archive, pool, report)
                                                : print_rows(arguments, archive, pool, report));
}

}  // namespace

void add_rows_command(CommandLine& command_line) {
  const auto arguments = std::make_shared<RowsArguments>();
  Command command =
      command_line.add("rows", "Print committed row changes, or SQL that redoes or undoes them");
  add_archive_arguments(command, arguments->archive);
  add_decode_options(
      command, arguments->decoding,
      "The database, or a pattern such as 'tenant_*'; may be repeated, for several in one pass");
  command.choice("--format", {"text", "json", "sql", "undo"}, arguments->format,
                 "For people, one JSON object a line, or a script that redoes or undoes the changes");
  command.choice("--on-conflict", {kOnConflictNames.begin(), kOnConflictNames.end()}, arguments->on_conflict,
                 "Where rows have changed since, a script changes nothing (the default), leaves them out, or "
                 "writes over their values");
  command.list_option(
      "--xid", "XID",
      [arguments](std::string_view text) { arguments->choice.xids.insert(parse_xid_option("--xid", text)); },
      "Only these transactions");
  command.list_option(
      "--op", "OP", [arguments](std::string_view text) { arguments->choice.ops.insert(parse_op(text)); },
      "Only insert, update, delete, truncate, reload or ddl");
  command.flag("--initial-load", arguments->decoding.decode.initial_load,
               "Begin with every row of the base backup");
  command.flag("--follow", arguments->decoding.decode.follow, "At the end of the WAL, wait for more");
  command.on_run([arguments] { return run_rows(*arguments); });
}

}  // namespace walsift
