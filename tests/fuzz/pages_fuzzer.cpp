// Segments and the files that hold them, as `verify` and `top` read them.

#include "inspect/report/diagnosis.h"
#include "inspect/top/top.h"
#include "support.h"

namespace walsift::fuzz {

void run(std::uint8_t mode, Bytes input) {
  enum Mode : std::uint8_t { kMended, kAsItIs, kTar, kCount };
  const int chosen = mode % kCount;
  ArchiveOptions options;
  options.paths = {chosen == kTar ? folder_with("wal.tar", input) + "/wal.tar"
                                  : folder_with_segment(input, chosen == kMended)};
  const Archive archive(options);
  ThreadPool pool(1);
  attempt([&] {
    TopOptions top;
    top.range.lineage = archive.lineage(std::nullopt);
    top.range.start = archive.begin(top.range.lineage);
    measure_wal(archive, top, pool);
  });
  const Verification report = verify_clusters(options, {.max_age = 1}, pool);
  verify_text(report, {});
  verify_json(report);
}

}  // namespace walsift::fuzz
