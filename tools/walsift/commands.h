// The list of commands.
#pragma once

#include "command_line.h"

namespace walsift {

// Each is defined in the file of its name.
void add_compare_command(CommandLine& command_line);
void add_export_command(CommandLine& command_line);
void add_extract_command(CommandLine& command_line);
void add_load_command(CommandLine& command_line);
void add_replay_command(CommandLine& command_line);
void add_rows_command(CommandLine& command_line);
void add_snapshot_command(CommandLine& command_line);
void add_status_command(CommandLine& command_line);
void add_verify_command(CommandLine& command_line);
void add_timelines_command(CommandLine& command_line);
void add_explain_command(CommandLine& command_line);
void add_top_command(CommandLine& command_line);
void add_txns_command(CommandLine& command_line);

// `dump` reads its arguments itself. argv[0] is its name.
ExitStatus run_dump(int argc, char** argv, const std::string& version);
CommandSpec dump_spec();

}  // namespace walsift
