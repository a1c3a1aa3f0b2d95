#include "print/print_sink.h"

#include <ranges>

#include "print/sql_guard.h"

namespace walsift {
namespace {

constexpr std::size_t kLargestKeptText = 8 << 20;

std::unique_ptr<ChangePrinter> make_printer(const PrintOptions& options) {
  if (options.format == RowFormat::kText) return make_text_printer(options.palette);
  if (options.format == RowFormat::kJson) return make_json_printer();
  return make_sql_printer(options.format == RowFormat::kUndo);
}

}  // namespace

PrintSink::PrintSink(PrintOptions options, ThreadPool& pool, File& out)
    : options_(std::move(options)), out_(out), jobs_(pool) {}

void PrintSink::consume(std::shared_ptr<const ChangeBatch> batch) {
  while (jobs_.full() || jobs_.ready()) deliver(jobs_.take());
  jobs_.submit([this, batch = std::move(batch)] { return print(*batch); });
}

void PrintSink::flush() {
  while (!jobs_.empty()) deliver(jobs_.take());
}

std::unique_ptr<PrintSink::Worker> PrintSink::take_worker(Buffer& text) {
  const std::lock_guard lock(spare_mutex_);
  if (!spare_texts_.empty()) {
    text = std::move(spare_texts_.back());
    spare_texts_.pop_back();
  }
  const Crossings crossings =
      options_.format == RowFormat::kText ? Crossings::kAsUpdates : Crossings::kForACopy;
  if (spare_workers_.empty())
    return std::make_unique<Worker>(
        Worker{FilteredReader(options_.filter, crossings), make_printer(options_)});
  std::unique_ptr<Worker> worker = std::move(spare_workers_.back());
  spare_workers_.pop_back();
  return worker;
}

PrintSink::Printed PrintSink::print(const ChangeBatch& batch) {
  Printed printed;
  std::unique_ptr<Worker> worker = take_worker(printed.out.text);
  const std::size_t count = batch.changes.size();
  for (std::size_t i = 0; i < count && !printed.error; ++i) {
    const Change& change = batch.changes[options_.format == RowFormat::kUndo ? count - 1 - i : i];
    const std::size_t size = printed.out.text.size();
    try {
      print(*worker, batch, change, printed);
    } catch (Error& error) {
      error.locate("at " + change.lsn.text());
      printed.out.text.truncate(size);
      printed.error = std::current_exception();
    }
  }
  // The tables live only as long as the batch.
  for (const auto& [table, columns] : std::exchange(printed.out.named, {}))
    printed.guards.insert(guard_call(*table, columns));
  const std::lock_guard lock(spare_mutex_);
  spare_workers_.push_back(std::move(worker));
  return printed;
}

void PrintSink::print(Worker& worker, const ChangeBatch& batch, const Change& change,
                      Printed& printed) const {
  const Commit& commit = change.commit;
  if (!options_.xids.empty() && !options_.xids.contains(commit.xid) &&
      (change.op != Op::kGap || commit.xid != Xid{}))
    return;
  const FilteredRow* const row = worker.reader.read(batch, change);
  if (row == nullptr || (!options_.ops.empty() && !options_.ops.contains(row->op) && row->op != Op::kGap))
    return;

  if (commit.lsn != printed.seam.last_commit) {
    worker.printer->heading(commit, printed.out.text);
    if (!printed.seam.first_commit) printed.seam = {commit.lsn, {}, printed.out.text.size()};
    printed.seam.last_commit = commit.lsn;
    printed.transactions += commit.xid != Xid{} ? 1 : 0;
  }
  worker.printer->print(batch, change, *row, printed.out);
  printed.rows += row->has_before() || row->has_after() ? 1 : 0;
  printed.rows_with_unknowns += std::exchange(printed.out.lacks_value, false) ? 1 : 0;
  printed.gaps += row->op == Op::kGap ? 1 : 0;
}

void PrintSink::deliver(Printed printed) {
  const bool undo = options_.format == RowFormat::kUndo;
  const Seam& seam = printed.seam;
  if (seam.first_commit) {
    const bool continues = last_delivered_ == (undo ? seam.last_commit : seam.first_commit);
    last_delivered_ = undo ? seam.first_commit : seam.last_commit;
    printed_.transactions += printed.transactions - (continues && printed.transactions > 0 ? 1 : 0);
  }
  printed_.rows += printed.rows;
  printed_.rows_with_unknowns += printed.rows_with_unknowns;
  printed_.gaps += printed.gaps;
  for (const std::string& warning : printed.out.warnings) printed_.warn(warning);
  for (const std::string& guard : printed.guards) {
    if (guards_.insert(guard).second) unwritten_guards_ += guard;
  }

  Buffer& text = printed.out.text;
  if (!text.empty() && undo) held_back_.push_back({spill_.write(text.bytes()), seam});
  if (!text.empty() && !undo) write(text.bytes(), seam);
  if (printed.error) {
    jobs_.cancel();
    std::rethrow_exception(printed.error);
  }
  if (text.capacity() > kLargestKeptText) return;
  text.clear();
  const std::lock_guard lock(spare_mutex_);
  spare_texts_.push_back(std::move(text));
}

void PrintSink::write(Bytes text, const Seam& seam) {
  if (is_script() && !std::exchange(opened_, true)) {
    out_.write(to_bytes(sql_opening()));
    out_.write(to_bytes(guard_definition(source_)));
  }
  out_.write(to_bytes(std::exchange(unwritten_guards_, {})));
  out_.write(text.subspan(seam.first_commit == last_written_ ? seam.heading_size : 0));
  last_written_ = seam.last_commit;
}

void PrintSink::warn_of_script(DecodeSummary& summary) const {
  summary.warn("the script runs without the checks of foreign keys and deferrable constraints");
  if (options_.format == RowFormat::kSql)
    summary.warn("the script does not move sequences; use setval() before the tables take new rows");
}

void PrintSink::finish(DecodeSummary& summary) {
  flush();
  Buffer text;
  for (const HeldBack& piece : held_back_ | std::views::reverse) {
    spill_.read(piece.text, text);
    write(text.bytes(), piece.seam);
  }
  if (opened_) {
    out_.write(to_bytes(guard_removal()));
    out_.write(to_bytes(sql_closing()));
  }
  if (!guards_.empty()) warn_of_script(summary);
  summary.transactions = printed_.transactions;
  summary.rows = printed_.rows;
  summary.rows_with_unknowns = printed_.rows_with_unknowns;
  summary.gaps = printed_.gaps;
  for (std::string& warning : printed_.warnings) summary.warn(std::move(warning));
}

}  // namespace walsift
