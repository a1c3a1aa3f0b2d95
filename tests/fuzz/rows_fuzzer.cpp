// All of `rows`: a segment with right checksums, through transactions, TOAST and the catalog, to each format.

#include "sink/text/print_sink.h"
#include "sink/text/script/script.h"
#include "support.h"

namespace walsift::fuzz {

void run(std::uint8_t mode, Bytes input) {
  ArchiveOptions files;
  files.paths = {folder_with_segment(input, true)};
  Archive archive(files);
  DecodeOptions options;
  options.source.snapshot_path = kSnapshotPath;
  options.source.trust_catalog = true;
  if ((mode & 0x80) != 0) options.memory = 64 << 10;
  ThreadPool pool(1);
  File out = File::temporary();
  const ChangeChoice all{TableFilter()};
  if ((mode & 2) != 0) {
    ScriptSink script(all, {.undo = (mode & 1) != 0});
    DecodeSummary summary = decode_changes(archive, options, pool, script);
    script.write(out, summary);
    return;
  }
  PrintSink sink({.format = static_cast<RowFormat>(mode & 1), .choice = all}, pool, out);
  DecodeSummary summary = decode_changes(archive, options, pool, sink);
  sink.finish(summary);
}

}  // namespace walsift::fuzz
