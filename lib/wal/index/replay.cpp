#include "wal/index/replay.h"

#include <algorithm>

namespace walsift {
namespace {

struct ReplayedChunk : RecordChunk {
  std::shared_ptr<const ControlRecords> owner;
};

}  // namespace

ControlReplay::ControlReplay(const RunSummary& run, const ReadOptions& options, Lsn start, std::string file,
                             KnownWriters& writers)
    : run_{static_cast<const RunPlaces&>(run), run.files},
      file_(std::move(file)),
      records_(std::make_shared<const ControlRecords>(unpack_control_records(run, options, start, writers))),
      rest_(records_->records) {}

std::shared_ptr<const RecordChunk> ControlReplay::next(std::uint32_t segment_size, RecordBoundary& at) {
  const auto turn = std::ranges::find_if(rest_, may_reassign_files);
  is_done_ = turn == rest_.end() || turn->lsn == run_.last;
  at = is_done_ ? RecordBoundary{run_.end, run_.last} : RecordBoundary{turn->end(segment_size), turn->lsn};
  const std::size_t count = is_done_ ? rest_.size() : static_cast<std::size_t>(turn - rest_.begin()) + 1;
  if (count == 0) return nullptr;
  auto chunk = std::make_shared<ReplayedChunk>(ReplayedChunk{{rest_.first(count), file_}, records_});
  rest_ = rest_.subspan(count);
  return chunk;
}

}  // namespace walsift
