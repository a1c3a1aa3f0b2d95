// Prints a table as it stood just before a transaction, or at the end of the WAL.

#include <walsift/walsift.h>

#include <iostream>

namespace {

bool print_row(const walsift::TableRow& row) {
  using State = walsift::RowValue::State;
  for (const walsift::RowValue& value : row.values) {
    const std::string_view otherwise = value.state == State::kNull ? "NULL" : "(unknown)";
    std::cout << value.column << '=' << (value.state == State::kKnown ? value.text : otherwise) << ' ';
  }
  std::cout << '\n';
  return std::cout.good();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: table ARCHIVE BACKUP TABLE [XID]\n";
    return 2;
  }
  try {
    walsift::Moment moment;
    if (argc == 5) moment.before_xid = static_cast<std::uint32_t>(std::stoull(argv[4]));
    walsift::Wal wal({.paths = {argv[1]}});
    const walsift::TableSummary summary =
        wal.read_table({.base_backup = argv[2], .tables = {argv[3]}}, moment, print_row);
    for (const std::string& warning : summary.warnings) std::cerr << "warning: " << warning << '\n';
    return summary.complete ? 0 : 3;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
