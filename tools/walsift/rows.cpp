#include <fmt/core.h>

#include <charconv>
#include <map>

#include "archive_options.h"
#include "base/ascii.h"
#include "commands.h"
#include "decode_options.h"
#include "print/print_sink.h"
#include "rows/source_cluster.h"
#include "stop_signal.h"

namespace walsift {
namespace {

struct RowsArguments {
  ArchiveArguments archive;
  DecodeArguments decoding;
  PrintOptions print;
  std::string format = "text";
};

class ReportingSink final : public PrintSink {
 public:
  ReportingSink(PrintOptions options, ThreadPool& pool, File& out, DecodeReport& report)
      : PrintSink(std::move(options), pool, out), report_(report) {}

  void begin(const DecodeStart& start) override {
    PrintSink::begin(start);
    report_.begin(start);
  }
  void progress(Lsn read, Lsn end) override {
    if (!rows_on_terminal_) report_.progress(read, end);
  }

 private:
  DecodeReport& report_;
  bool rows_on_terminal_ = is_terminal(Stream::kOutput);
};

// An xid with an epoch, as pg_current_xact_id() prints it, is fine too.
Xid parse_xid(std::string_view text) {
  std::uint64_t xid = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), xid);
  if (error != std::errc{} || end != text.end()) {
    throw UsageError(fmt::format("--xid takes a transaction's number, not \"{}\"", text),
                     "`walsift txns` lists the transactions.");
  }
  return narrow(FullXid{xid});
}

Op parse_op(std::string_view text) {
  for (const Op op : {Op::kInsert, Op::kUpdate, Op::kDelete, Op::kTruncate, Op::kReload, Op::kDdl}) {
    if (to_lower(text) == op_name(op)) return op;
  }
  throw UsageError(fmt::format("--op does not know \"{}\"", text),
                   "Choose from insert, update, delete, truncate, reload and ddl.");
}

ExitStatus run_rows(RowsArguments& arguments) {
  using enum RowFormat;
  const std::map<std::string, RowFormat> formats{
      {"text", kText}, {"json", kJson}, {"sql", kSql}, {"undo", kUndo}};
  DecodeOptions& decode = arguments.decoding.decode;
  PrintOptions& print = arguments.print;
  ArchiveOptions archive_options = arguments.archive.required();
  archive_options.near = decode.range.start;
  print.format = formats.at(arguments.format);
  print.filter = arguments.decoding.prepare();
  print.palette = Palette(Stream::kOutput);
  if (decode.follow && print.format == kUndo) {
    throw UsageError("--format undo starts with the last change, so it cannot --follow");
  }
  decode.source.money_as_in_c = print.format == kSql || print.format == kUndo;
  if (decode.follow) decode.stop = &stop_on_signal();

  archive_options.hints.source = [&] { return cluster_of(decode.source); };
  Archive archive(archive_options);
  ThreadPool pool(arguments.archive.threads);
  File out = File::standard_output();
  DecodeReport report(print.filter);
  ReportingSink sink(print, pool, out, report);
  DecodeSummary summary = decode_changes(archive, decode, pool, sink);
  sink.finish(summary);
  if (summary.transactions < print.xids.size()) {
    summary.warn(
        "an --xid has no committed change among those chosen; a savepoint's changes have its transaction's "
        "xid");
  }
  return report.finish(summary);
}

}  // namespace

void add_rows_command(CommandLine& command_line) {
  const auto arguments = std::make_shared<RowsArguments>();
  Command command =
      command_line.add("rows", "Print committed row changes, or SQL that redoes or undoes them");
  add_archive_arguments(command, arguments->archive);
  add_decode_options(command, arguments->decoding);
  command.choice("--format", {"text", "json", "sql", "undo"}, arguments->format,
                 "For people, one JSON object a line, or a script that redoes or undoes the changes");
  command.list_option(
      "--xid", "XID", [arguments](std::string_view text) { arguments->print.xids.insert(parse_xid(text)); },
      "Only these transactions");
  command.list_option(
      "--op", "OP", [arguments](std::string_view text) { arguments->print.ops.insert(parse_op(text)); },
      "Only insert, update, delete, truncate, reload or ddl");
  command.flag("--initial-load", arguments->decoding.decode.initial_load,
               "Begin with every row of the base backup");
  command.flag("--follow", arguments->decoding.decode.follow, "At the end of the WAL, wait for more");
  command.on_run([arguments] { return run_rows(*arguments); });
}

}  // namespace walsift
