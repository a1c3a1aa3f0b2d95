#include <fmt/core.h>

#include <algorithm>
#include <type_traits>

#include "archive_options.h"
#include "base/ascii.h"
#include "base/log.h"
#include "commands.h"
#include "decode_options.h"
#include "inspect/txns/script_context.h"
#include "name_options.h"
#include "rows/cluster/decode_databases.h"
#include "rows/source/snapshot_source.h"
#include "rows/source/source_cluster.h"
#include "sink/stream/stream_state.h"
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
  std::string state_path;

  bool wants_script() const { return format == "sql" || format == "undo"; }
};

// Saves the position whenever all before it is written.
class StreamSink : public PrintSink {
 public:
  StreamSink(const PrintOptions& options, ThreadPool& pool, File& out, StreamState* state)
      : PrintSink(options, pool, out), state_(state) {}

  void begin(const DecodeStart& start) override {
    PrintSink::begin(start);
    if (state_ != nullptr) state_->begin(start);
  }
  bool save_due() override { return state_ != nullptr && state_->save_due(); }
  void save(const ResumePoint& point) override {
    PrintSink::save(point);
    if (state_ != nullptr) state_->save(point);
  }

 private:
  StreamState* state_;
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
    if constexpr (std::is_same_v<Sink, StreamSink>) {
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

DecodeSummary print_rows(RowsArguments& arguments, Archive& archive, ThreadPool& pool, DecodeReport& report,
                         File& out, StreamState* state) {
  const auto format =
      static_cast<RowFormat>(std::ranges::find(kRowFormatNames, arguments.format) - kRowFormatNames.begin());
  PrintOptions options{format, arguments.choice, Palette(Stream::kOutput),
                       arguments.decoding.decode.memory / 4};
  DecodeArguments& decoding = arguments.decoding;
  options.began_whole = decoding.decode.initial_load || (state != nullptr && state->began_with_load());
  decoding.decode.tells_empty_commits = format == RowFormat::kWal2Json;
  decoding.decode.tells_messages = format == RowFormat::kWal2Json || format == RowFormat::kDebezium;
  if (state != nullptr) state->prepare(archive, options, decoding.decode, decoding.since_is_relative);
  ReportingSink<StreamSink> sink(report, !is_terminal(Stream::kOutput), options, pool, out, state);
  DecodeSummary summary = decoding.databases.spans_databases()
                              ? decode_databases(archive, decoding.decode, decoding.databases, pool, sink)
                              : decode_changes(archive, decoding.decode, pool, sink);
  // A table that does not exist is the better explanation of an xid that has no change.
  if (arguments.choice.filter.matches_nothing()) report.report_unmatched();
  sink.finish(summary);
  if (const std::string oldest = state != nullptr ? state->oldest_segment(archive, decoding.decode) : "";
      !oldest.empty()) {
    report.clear_progress();
    log_note(fmt::format("the next run needs the WAL from segment {} on", oldest));
  }
  return summary;
}

DecodeSummary write_script(const RowsArguments& arguments, Archive& archive, ThreadPool& pool,
                           DecodeReport& report, File& out) {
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
  sink.write(out, summary);
  return summary;
}

void check_stream_options(const RowsArguments& arguments) {
  const DatabaseChoice& databases = arguments.decoding.databases;
  if (arguments.format == "wal2json") require_one_database(databases, "--format wal2json");
  if (arguments.state_path.empty()) return;
  require_one_database(databases, "--state");
  if (arguments.wants_script())
    throw UsageError("--state is for streams, not for scripts",
                     "Use --start and --end for a script's range.");
  if (!arguments.choice.xids.empty())
    throw UsageError("--state goes on through all transactions, so it takes no --xid");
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

  check_stream_options(arguments);
  File out = File::standard_output();
  std::optional<StreamState> state;
  if (!arguments.state_path.empty()) state.emplace(arguments.state_path, out);
  if (state && state->restart()) archive_options.near = state->restart();
  archive_options.hints.source = [&] {
    return state && state->system_id() ? state->system_id() : cluster_of(decode.source);
  };
  Archive archive(archive_options);
  ThreadPool pool(arguments.archive.threads);
  DecodeReport report(arguments.choice.filter);
  report.listen_to(decode);
  return report.finish(arguments.wants_script()
                           ? write_script(arguments, archive, pool, report, out)
                           : print_rows(arguments, archive, pool, report, out, state ? &*state : nullptr));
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
  command.choice("--format", {"text", "json", "wal2json", "debezium", "sql", "undo"}, arguments->format,
                 "For people, one JSON object a line (walsift's, wal2json's or Debezium's), or a script that "
                 "redoes or undoes the changes");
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
  command.option("--state", "FILE", arguments->state_path,
                 "Keep the position in this file, and go on from there: each change comes at least once");
  command.on_run([arguments] { return run_rows(*arguments); });
}

}  // namespace walsift
