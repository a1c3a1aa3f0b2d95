#pragma once

#include <mutex>
#include <set>

#include "base/file.h"
#include "base/spill_file.h"
#include "print/printer.h"

namespace walsift {

enum class RowFormat : std::uint8_t { kText, kJson, kSql, kUndo };

struct PrintOptions {
  RowFormat format = RowFormat::kText;
  TableFilter filter;
  std::set<Xid> xids;  // empty for all
  std::set<Op> ops;    // empty for all; gaps are always printed
  Palette palette;
};

// Prints batches in parallel, and writes them in order. An undo script is written at the end, backwards.
class PrintSink : public ChangeSink {
 public:
  PrintSink(PrintOptions options, ThreadPool& pool, File& out);

  void begin(const DecodeStart& start) override { source_ = start.identity; }
  void consume(std::shared_ptr<const ChangeBatch> batch) override;
  void checkpoint(const ResumePoint& /*point*/) override { flush(); }
  void idle() override { flush(); }

  // Writes what has been consumed.
  void flush();
  // Completes the output, and makes `summary` count what was printed. Without it a script has no COMMIT.
  void finish(DecodeSummary& summary);

 private:
  struct Worker {
    FilteredReader reader;
    std::unique_ptr<ChangePrinter> printer;
  };
  // A transaction that spans batches has a heading in each, of which the first written is kept.
  struct Seam {
    std::optional<Lsn> first_commit, last_commit;
    std::size_t heading_size = 0;
  };
  struct Printed {
    Printout out;
    Seam seam;
    std::set<std::string> guards;
    std::uint64_t transactions = 0, rows = 0, rows_with_unknowns = 0, gaps = 0;
    std::exception_ptr error;  // met after what `out` holds
  };
  struct HeldBack {
    SpillFile::Extent text;
    Seam seam;
  };

  std::unique_ptr<Worker> take_worker(Buffer& text);
  Printed print(const ChangeBatch& batch);
  void print(Worker& worker, const ChangeBatch& batch, const Change& change, Printed& printed) const;
  void deliver(Printed printed);
  void write(Bytes text, const Seam& seam);
  void warn_of_script(DecodeSummary& summary) const;
  bool is_script() const { return options_.format == RowFormat::kSql || options_.format == RowFormat::kUndo; }

  PrintOptions options_;
  File& out_;
  SourceIdentity source_;
  DecodeSummary printed_;
  std::optional<Lsn> last_delivered_, last_written_;
  SpillFile spill_;
  std::vector<HeldBack> held_back_;
  bool opened_ = false;
  std::set<std::string> guards_;
  std::string unwritten_guards_;  // they go before the next statements

  std::mutex spare_mutex_;
  std::vector<std::unique_ptr<Worker>> spare_workers_;
  std::vector<Buffer> spare_texts_;
  OrderedJobs<Printed> jobs_;  // last, as its jobs use the rest
};

}  // namespace walsift
