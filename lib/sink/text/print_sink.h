// The sink that prints changes.
#pragma once

#include <array>
#include <set>

#include "base/file.h"
#include "base/first_failure.h"
#include "base/object_pool.h"
#include "rows/slice_jobs.h"
#include "sink/text/change_choice.h"
#include "sink/text/printer.h"

namespace walsift {

enum class RowFormat : std::uint8_t { kText, kJson, kWal2Json, kDebezium };
inline constexpr std::array<std::string_view, 4> kRowFormatNames = {"text", "json", "wal2json", "debezium"};

struct PrintOptions {
  RowFormat format = RowFormat::kText;
  ChangeChoice choice;
  Palette palette;
  std::size_t memory = DecodeOptions().memory / 4;
  std::function<std::unique_ptr<ChangePrinter>()> make_printer;  // in the place of the format's
  bool began_whole = false;  // the reader has had an initial load, in this run or an earlier one
};

// Prints batches in parallel, and writes them in order.
class PrintSink : public ChangeSink {
 public:
  PrintSink(PrintOptions options, ThreadPool& pool, File& out);

  void begin(const DecodeStart& start) override;
  void consume(std::shared_ptr<const ChangeBatch> batch) override;
  bool takes_sequels() const override { return true; }
  bool misses_unknowns(const ChangeBatch& batch, const Change& change) override;
  void save(const ResumePoint& /*point*/) override { flush(); }
  void idle() override { flush(); }

  // Writes what has been consumed, which must be whole transactions. After a failure it fails again.
  void flush();
  // Completes the output, and makes `summary` count what was printed. Throws if an xid had no change.
  void finish(DecodeSummary& summary);

 protected:
  // The counts and warnings of what has been written so far.
  const DecodeSummary& printed() const { return printed_; }

 private:
  struct Worker {
    FilteredReader reader;
    std::unique_ptr<ChangePrinter> printer;
  };
  // A transaction that spans batches has a heading in each, of which the first written is kept.
  struct EdgeCommits {
    std::optional<Lsn> first_commit, last_commit;
    std::size_t heading_size = 0;
    bool is_open = false;  // the last one lacks its closing
  };
  struct Printed {
    std::thread::id thread = std::this_thread::get_id();  // that has filled its text
    Printout out;
    EdgeCommits edges;
    std::set<Xid> xids;  // of the choice
    std::uint64_t transactions = 0, rows = 0, rows_with_unknowns = 0, gaps = 0;
    std::exception_ptr error;  // met after what `out` holds
  };

  std::unique_ptr<Worker> take_worker() const;
  Printed print(const ChangeBatch& batch, ChangeSlice& slice);
  void print(Worker& worker, const ChangeBatch& batch, const Change& change, Printed& printed) const;
  void deliver_next();
  void deliver(Printed printed);
  void close_transaction();

  PrintOptions options_;
  File& out_;
  std::string database_;
  std::unique_ptr<Worker> probe_;  // on the decoder's thread
  DecodeSummary printed_;
  std::set<Xid> printed_xids_;
  std::map<Oid, std::string> omitted_;
  std::optional<Lsn> last_delivered_;
  bool is_open_ = false;  // the last transaction that was written lacks its closing
  FirstFailure failure_;

  ObjectPool<Worker> workers_;
  ObjectPool<Buffer> texts_;
  SliceJobs<Printed> jobs_;  // last, as its jobs use the rest
};

}  // namespace walsift
