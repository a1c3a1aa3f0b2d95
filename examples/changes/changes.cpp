// Counts an archive's records by resource manager, and prints its committed row changes.

#include <walsift/walsift.h>

#include <iostream>
#include <map>

namespace {

void print_row(std::string_view label, std::span<const walsift::RowValue> row) {
  using State = walsift::RowValue::State;
  if (!row.empty()) std::cout << ' ' << label << ':';
  for (const walsift::RowValue& value : row) {
    std::cout << ' ' << value.column << '=';
    if (value.state == State::kKnown) std::cout << value.text;
    if (value.state == State::kNull) std::cout << "NULL";
    if (value.state == State::kUnknown) std::cout << "(unknown)";
  }
}

void run(const std::string& archive, const walsift::RowSource& source) {
  walsift::Wal wal({.paths = {archive}});
  std::cout << "PostgreSQL " << wal.major_version() << ", system " << wal.system_id() << '\n';

  std::map<std::string, std::uint64_t> records;
  wal.read_records({}, [&](const walsift::WalRecord& record) {
    ++records[std::string(record.rmgr)];
    return true;
  });
  for (const auto& [rmgr, count] : records) std::cout << rmgr << ": " << count << " records\n";

  const walsift::ChangeSummary summary = wal.read_changes(source, {}, [](const walsift::RowChange& change) {
    std::cout << change.xid << ' ' << change.op << ' ' << change.schema << '.' << change.table;
    if (!change.detail.empty()) std::cout << ' ' << change.detail;
    print_row("before", change.before);
    print_row("after", change.after);
    std::cout << '\n';
    return std::cout.good();
  });
  for (const std::string& warning : summary.warnings) std::cerr << "warning: " << warning << '\n';
  for (const std::string& table : summary.unmatched_tables) std::cerr << "no table matches " << table << '\n';
  if (summary.commits_left_out > 0)
    std::cerr << "earlier commits left out: " << summary.commits_left_out << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: changes ARCHIVE CATALOG [TABLE...]\n";
    return 2;
  }
  try {
    run(argv[1], {.catalog = argv[2], .tables = {argv + 3, argv + argc}});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
