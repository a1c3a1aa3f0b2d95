#include "wal/index/edit_forecast.h"

#include <algorithm>

#include "storage/io/patience.h"
#include "wal/index/index_cursor.h"
#include "wal/wal_source.h"

namespace walsift {
namespace {

constexpr std::size_t kWalPerWord = 512, kMinWords = 1024;

void add_edits(const RunSummary& run, std::vector<std::uint32_t>& words) {
  for (const EditedTuples tuples : run.edited) words[tuples.place & (words.size() - 1)] |= tuples.bits;
}

void read_edits(const WalSource& wal, Lsn from, Lsn end, std::vector<std::uint32_t>& words) try {
  RecordReader reader(wal.archive, wal.read_options(from, end, {Rmgr::kHeap}), wal.pool);
  while (const auto chunk = reader.next()) {
    RunSummariser summariser(wal.major(), 0);
    for (const RawRecord record : chunk->records) summariser.add(record);
    add_edits(summariser.finish({}), words);
  }
} catch (const WaitStopped&) {
  throw;
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the pass itself ends there, and says why
}

// A small table stays in the processor's cache. With a bit for each word it errs once in 32 times.
void fold_while_sparse(std::vector<std::uint32_t>& words) {
  std::size_t bits = 0;
  for (const std::uint32_t word : words) {
    if (word != 0) bits += static_cast<std::size_t>(std::popcount(word));
  }
  const std::size_t size = std::min(std::bit_ceil(bits), words.size());
  for (std::size_t i = size; i < words.size(); ++i) words[i & (size - 1)] |= words[i];
  words.resize(size);
  words.shrink_to_fit();
}

// Calls `visit` with the runs from `from` on, until it returns false. Returns false if the index ends first.
bool for_each_run(const WalSource& wal, Lsn from, const auto& visit) {
  const LineageView source{wal.archive, wal.lineage};
  const ReadOptions options;
  IndexCursor index(source, options);
  for (const RunSummary* run = index.run_from(from); run != nullptr;
       run = index.run_after(run->last, run->end)) {
    if (!visit(*run)) return true;
    index.leave(run->begin);
  }
  return false;
}

}  // namespace

// A page is logged anew at its first change after a redo point, so no tuple is needed beyond the next one.
// That is known only from its checkpoint's record, which may come much later.
EditForecast::EditForecast(const WalSource& wal, const ForecastRequest& request, Lsn end)
    : expiry_(request.from) {
  const Lsn from = request.from;
  Lsn redo_point = kMaxLsn;
  bool lacks_edits = false;
  const bool is_indexed = for_each_run(wal, from, [&](const RunSummary& run) {
    expiry_ = run.end;
    lacks_edits = run.lacks_edits;
    if (run.redo_point > from + request.overrun) redo_point = run.redo_point;
    return !lacks_edits && redo_point == kMaxLsn && run.end < end;
  });
  if (lacks_edits || expiry_ == from) return;
  end = std::max(from, std::min({end, redo_point, wal.archive.end(wal.lineage)}));
  // The pass that filled the index mostly ended at a snapshot, shortly before the WAL does.
  const std::uint64_t most_read =
      std::max<std::uint64_t>((expiry_ - from) / 8, wal.archive.identity().segment_size);
  if (!is_indexed && end > expiry_ + most_read) return;

  const std::size_t most = std::max(request.memory / sizeof(std::uint32_t), kMinWords);
  std::vector<std::uint32_t> words(std::bit_floor(std::clamp((end - from) / kWalPerWord, kMinWords, most)));
  Lsn known = from;
  for_each_run(wal, from, [&](const RunSummary& run) {
    add_edits(run, words);
    known = run.end;
    return known < end;
  });
  if (known < end) read_edits(wal, known, end, words);
  expiry_ = redo_point == kMaxLsn ? kMaxLsn : Lsn{redo_point.value - request.overrun};
  fold_while_sparse(words);
  words_ = std::move(words);
}

}  // namespace walsift
