// The differences between the majors' pg_waldump.
#pragma once

#include <string>
#include <string_view>

#include "pg/ids.h"
#include "pg/version/major.h"

namespace walsift {

// How the majors' pg_waldump programs differ outside the descriptions of records, which are in
// inspect/dump/forms.
struct Dialect {
  int major;
  std::string_view tablespace_folder;
  bool names_compression;     // in --bkp-details
  bool titles_stats;          // with the range of LSNs; no records then give no table
  bool combines_rmgrs;        // else the last --rmgr wins
  bool notes_skip_on_stdout;  // that the first record is after --start
  bool pads_lsns;             // to eight digits after the slash, in descriptions and messages too

  std::string lsn_text(Lsn lsn) const;
};

const Dialect& dialect_of(const Major& major);

}  // namespace walsift
