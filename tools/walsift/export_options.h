// The options of an export.
#pragma once

#include <sys/types.h>

#include "archive_options.h"
#include "decode_options.h"
#include "sink/columnar/design.h"
#include "sink/export/export.h"

namespace walsift {

// What the commands that write an export take.
struct ExportArguments {
  ArchiveArguments source;
  DecodeArguments decoding;
  std::string folder;
  std::string format;
  std::vector<std::string> as_string, reload;
  std::string on_unknown = "stop";
  std::optional<double> interval, file_age;  // in seconds
  std::string metrics_path;
  double max_silence = 600;  // in seconds
  std::optional<gid_t> read_group;
  std::optional<std::vector<TableDesign>> designs;  // with --config

  // Checks the options, and makes SIGTERM and SIGINT end the export at its next checkpoint.
  // `following_interval` is the default of --interval with --follow.
  ExportOptions prepare(double following_interval);
  ArchiveOptions archive_options() const;
  // Whether each database has a folder of its own below `folder`.
  bool has_several_databases() const;
};

// All but --format. The caller makes --out required.
void add_export_options(Command& command, ExportArguments& arguments);

}  // namespace walsift
