#include "sink/compare/compare.h"

#include <fmt/format.h>

#include <csignal>

#include "base/human.h"
#include "base/log.h"
#include "base/terminal.h"
#include "clickhouse_options.h"
#include "commands.h"
#include "database_thread.h"
#include "export_options.h"
#include "sink/export/database_folders.h"
#include "sink/export/folder.h"

namespace walsift {
namespace {

struct CompareArguments {
  ExportArguments exporting{.format = "native"};
  ClickHouseArguments clickhouse;
  bool repair = false;
};

std::string differences_text(const TableResult& table) {
  const Differences& found = table.found;
  std::vector<std::string> parts = found.defects;
  const auto add = [&](std::uint64_t count, std::string_view noun, std::string_view what) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count_text(count, noun), what));
  };
  add(found.changed, "row", "changed");
  add(found.missing, "row", "missing");
  add(found.extra, "row", "extra");
  add(found.forged, "version", "forged");
  return fmt::format("{}{}", fmt::join(parts, ", "), table.has_more ? ", and perhaps more" : "");
}

// Standard output has the tables that are not simply equal, and standard error the sums.
class CompareReport {
 public:
  void add(const TableResult& table, const std::string& database) {
    const std::string name = database.empty() ? table.name : database + "." + table.name;
    if (!table.found.empty()) {
      print(fmt::format("{} {}: {}", name, table.is_mended ? "was mended" : "differs",
                        differences_text(table)));
      for (const std::string& example : table.found.examples) print("  " + example);
      if (const std::uint64_t rest = table.found.rows() - table.found.examples.size(); rest > 0)
        print(fmt::format("  and {} more", count_text(rest)));
    }
    if (!table.doubt.empty())
      print(fmt::format("{} was not {}: {}", name, table.differs() ? "mended" : "compared", table.doubt));
    if (table.is_mended) ++mended_;
    if (table.differs()) {
      ++differing_;
    } else if (!table.doubt.empty()) {
      ++doubtful_;
    } else {
      ++equal_;
      rows_ += table.rows;
      position_ = std::min(position_, table.position);
    }
  }

  void add_failure(const std::string& database, const std::string& cause) {
    print(fmt::format("{} was not compared: {}", database, cause));
    ++doubtful_;
  }

  ExitStatus finish(double seconds) const {
    std::string text = count_text(equal_, "table") + " equal";
    if (equal_ > 0) text += fmt::format(", with {} as of {}", count_text(rows_, "row"), position_.text());
    if (mended_ > 0) text += fmt::format("; {} mended", count_text(mended_));
    if (differing_ > 0) text += fmt::format("; {} different", count_text(differing_));
    if (doubtful_ > 0) text += fmt::format("; {} not compared", count_text(doubtful_));
    log_note(fmt::format("{} ({})", text, duration_text(seconds)));
    if (differing_ > 0) return ExitStatus::kFailed;
    return doubtful_ > 0 ? ExitStatus::kSomethingUnknown : ExitStatus::kComplete;
  }

 private:
  static void print(const std::string& line) {
    File::standard_output().write(to_bytes(printable(line) + "\n"));
  }

  std::uint64_t equal_ = 0, mended_ = 0, differing_ = 0, doubtful_ = 0, rows_ = 0;
  Lsn position_ = kMaxLsn;
};

void compare_databases(Archive& archive, CompareArguments& arguments, const CompareOptions& given,
                       ThreadPool& pool, CompareReport& report) {
  DecodeArguments& decoding = arguments.exporting.decoding;
  bool has_any = false;
  for (const DatabaseExport& each : list_database_folders(given.exported.folder)) {
    const bool is_chosen =
        decoding.databases.patterns().empty() || decoding.databases.matches(each.database.name);
    if (each.database.dropped != Lsn{} || !is_chosen) continue;
    has_any = true;
    CompareOptions options = given;
    options.exported = options_of_database(given.exported, each);
    options.load.folder = each.path;
    options.load.target.database = each.name;
    try {
      for (const TableResult& table : compare_copy(archive, options, pool)) report.add(table, each.name);
    } catch (const Error& error) {
      report.add_failure(each.name, error.summary());
    }
  }
  if (!has_any) throw UsageError("--dbname names no database of the export");
}

ExitStatus run(CompareArguments& arguments) {
  ExportArguments& exporting = arguments.exporting;
  exporting.decoding.decode.follow = false;
  if (arguments.clickhouse.dry_run)
    throw UsageError("compare has no --dry-run", "Without --repair it changes nothing.");
  CompareOptions options{exporting.prepare(0), arguments.clickhouse.prepare(exporting.folder, false),
                         arguments.repair};
  // Nothing is left half done that another run would not mend.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  DecodeReport progress(options.exported.filter);
  options.on_progress = [&](std::uint64_t done, std::uint64_t total) {
    if (done < total) {
      progress.show_progress(done, total, "comparing");
    } else {
      progress.clear_progress();
    }
  };
  Archive archive(exporting.archive_options());
  ThreadPool pool(exporting.source.threads);
  CompareReport report;
  if (has_database_folders(exporting.folder)) {
    compare_databases(archive, arguments, options, pool, report);
  } else {
    for (const TableResult& table : compare_copy(archive, options, pool)) report.add(table, "");
  }
  return report.finish(progress.seconds());
}

}  // namespace

void add_compare_command(CommandLine& command_line) {
  auto arguments = std::make_shared<CompareArguments>();
  Command command =
      command_line.add("compare", "Hold a replay's tables in ClickHouse against the source, and mend them");
  add_export_options(command, arguments->exporting);
  add_clickhouse_options(command, arguments->clickhouse);
  command.flag("--repair", arguments->repair, "Mend what differs, and compare again");
  command.require("--out");
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace walsift
