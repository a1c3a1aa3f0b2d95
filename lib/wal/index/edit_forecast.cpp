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

}  // namespace

// A page is logged anew at its first change after a redo point, and that point may come long before its
// checkpoint's record. So what is logged up to one such record may be needed up to the next but one.
EditForecast::EditForecast(const WalSource& wal, Lsn from, Lsn end, std::size_t memory) : expiry_(from) {
  const LineageView source{wal.archive, wal.lineage};
  const ReadOptions options;
  IndexCursor index(source, options);
  const RunSummary* run = index.run_from(from);
  if (run == nullptr) return;

  end = std::max(from, std::min(end, wal.archive.end(wal.lineage)));
  const std::size_t most = std::max(memory / sizeof(std::uint32_t), kMinWords);
  std::vector<std::uint32_t> words(std::bit_floor(std::clamp((end - from) / kWalPerWord, kMinWords, most)));
  Lsn checkpoint;
  for (; run != nullptr; run = index.run_after(run->last, run->end)) {
    expiry_ = run->end;
    if (run->lacks_edits) return;
    add_edits(*run, words);
    const bool has_checkpoint = run->checkpoint > from;
    if (run->end >= end || (has_checkpoint && checkpoint != Lsn{})) break;
    if (has_checkpoint) checkpoint = run->checkpoint;
    index.leave(run->begin);
  }
  // The pass that filled the index mostly ended at a snapshot, shortly before the WAL does.
  if (run == nullptr) {
    if (end - expiry_ > std::max<std::uint64_t>((expiry_ - from) / 8, source.segment_size())) return;
    read_edits(wal, expiry_, end, words);
  }
  expiry_ = run == nullptr || run->end >= end ? kMaxLsn : checkpoint;
  fold_while_sparse(words);
  words_ = std::move(words);
}

}  // namespace walsift
