// What heap redo is to do with a file's records.
#pragma once

#include "redo/database_location.h"
#include "redo/pages/heap_page.h"

namespace walsift {

struct FileUse {
  enum class Redo : std::uint8_t {
    kNone,
    kPages,   // its pages are kept
    kTuples,  // and the listener hears of its tuples, and of pages that are logged for their own sake
    kImages,  // and of every other image too
  };

  LocalFile file;  // under which its pages are kept
  Redo redo = Redo::kNone;
  std::uint8_t tag = 0;        // the listener's own
  bool lends = false;          // its changes may name their block, as they are needed for longer
  bool shows_records = false;  // see RedoListener::take_record
  bool has_base = false;       // see RedoListener::base_page
  bool reports_lack = false;   // the listener notices a tuple that was not kept, and can start again
  std::size_t tuple_limit = HeapPage::kWholeTuples;
};

}  // namespace walsift
