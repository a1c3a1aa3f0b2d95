// The arguments of `dump`, which are pg_waldump's.
#pragma once

#include <string>
#include <vector>

#include "archive_options.h"
#include "inspect/dump/dump.h"
#include "inspect/dump/locate.h"
#include "rows/decode.h"

namespace walsift {

struct DumpArguments {
  enum class Task : std::uint8_t { kRecords, kPages, kHelp, kVersion, kListRmgrs };

  Task task = Task::kRecords;
  ArchiveArguments source;
  WalRequest request;
  DumpOptions options;
  SourceOptions catalog;
  std::vector<std::string> tables;
  std::vector<Rmgr> rmgrs;  // in the order given
};

// With getopt_long, as pg_waldump does, so that all its spellings work. argv[0] is skipped. A mistake throws
// a plain Error, because pg_waldump exits with 1 then too.
DumpArguments parse_dump_arguments(int argc, char** argv);

std::string dump_help();

}  // namespace walsift
