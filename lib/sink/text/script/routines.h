// The part of a script that is the same for all changes: temporary tables and routines in PL/pgSQL, which
// build their statements from the catalog of the database that the script runs in.
//
// They run with a search_path of pg_catalog alone. Only what evaluates the user's own expressions, such as an
// index's or a default, goes through walsift_run, which has the session's.
#pragma once

#include <string>

#include "rows/decode.h"
#include "sink/text/script/options.h"

namespace walsift {

// What stands before the tables' changes, and after them.
std::string script_opening(const SourceIdentity& source, const Horizon& horizon);
std::string script_closing(const ScriptOptions& options);

// The parts of the closing.
std::string_view image_routines();
std::string_view access_routines();
std::string_view conflict_routines();
std::string_view constraint_routines();

}  // namespace walsift
