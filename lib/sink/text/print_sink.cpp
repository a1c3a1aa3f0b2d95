#include "sink/text/print_sink.h"

#include <fmt/core.h>

#include "rows/change_walker.h"

namespace walsift {
namespace {

std::unique_ptr<ChangePrinter> make_printer(const PrintOptions& options, const std::string& database) {
  if (options.make_printer) return options.make_printer();
  if (options.format == RowFormat::kWal2Json) return make_wal2json_printer();
  if (options.format == RowFormat::kDebezium) return make_debezium_printer(database);
  return options.format == RowFormat::kText ? make_text_printer(options.palette) : make_json_printer();
}

Crossings crossings_in(RowFormat format) {
  return format == RowFormat::kText ? Crossings::kAsUpdates : Crossings::kForACopy;
}

// A table with rows has come into the selection. These formats have no event to say so.
void declare_arrival(const PrintOptions& options, const Change& change, Printout& out) {
  if (!options.began_whole || change.op != Op::kDdl || change.notice == nullptr) return;
  if (options.format != RowFormat::kWal2Json && options.format != RowFormat::kDebezium) return;
  const Notice& notice = *change.notice;
  if (!notice.before || notice.selected_before || !notice.selected_after || notice.known_empty) return;
  if (notice.after->kind == 'p') return;
  out.omitted.try_emplace(
      notice.after->oid,
      fmt::format("{} comes into the selection at {}, and the stream lacks the rows that it had; "
                  "`walsift extract --before {}` gives them",
                  notice.before->qualified_name(), change.commit.lsn.text(), raw(change.commit.xid)));
}

}  // namespace

PrintSink::PrintSink(PrintOptions options, ThreadPool& pool, File& out)
    : options_(std::move(options)), out_(out), jobs_(pool, options_.memory) {
  probe_ = take_worker();
}

void PrintSink::begin(const DecodeStart& start) { database_ = start.identity.database_name; }

void PrintSink::consume(std::shared_ptr<const ChangeBatch> batch) {
  while (jobs_.full() || jobs_.ready()) deliver_next();
  jobs_.submit(*batch, 0, batch->size(), [this, batch](ChangeSlice& slice) { return print(*batch, slice); });
}

bool PrintSink::misses_unknowns(const ChangeBatch& batch, const Change& change) {
  if (!options_.choice.has_transaction(change) ||
      !probe_->reader.misses_unknowns(batch, change, options_.choice.ops))
    return false;
  try {
    return probe_->printer->shows_unknowns(change, *probe_->reader.read(batch, change));
  } catch (const Error&) {
    return true;  // they leave the filter undecided
  }
}

void PrintSink::flush() {
  failure_.rethrow();
  while (!jobs_.empty()) deliver_next();
  close_transaction();
}

// The changes after a failure are dropped, so nothing may pass for flushed from then on.
void PrintSink::deliver_next() {
  failure_.guard([this] { deliver(jobs_.take()); });
}

void PrintSink::close_transaction() {
  if (is_open_) out_.write(to_bytes(probe_->printer->closing()));
  is_open_ = false;
}

std::unique_ptr<PrintSink::Worker> PrintSink::take_worker() const {
  if (std::unique_ptr<Worker> spare = workers_.take()) return spare;
  return std::make_unique<Worker>(
      Worker{FilteredReader(options_.choice.filter, crossings_in(options_.format)),
             make_printer(options_, database_)});
}

PrintSink::Printed PrintSink::print(const ChangeBatch& batch, ChangeSlice& slice) {
  Printed printed;
  std::unique_ptr<Worker> worker = take_worker();
  if (const std::unique_ptr<Buffer> spare = texts_.take()) printed.out.text = std::move(*spare);
  ChangeWalker changes(batch);
  for (std::size_t i = slice.begin; i < slice.end; ++i) {
    const Change& change = changes.at(i);
    const std::size_t size = printed.out.text.size();
    try {
      print(*worker, batch, change, printed);
    } catch (Error& error) {
      error.locate("at " + change.lsn.text());
      printed.out.text.truncate(size);
      printed.error = std::current_exception();
      break;
    }
    if (slice.ends_at(i, printed.out.text.size())) break;
  }
  workers_.give(std::move(worker));
  return printed;
}

void PrintSink::print(Worker& worker, const ChangeBatch& batch, const Change& change,
                      Printed& printed) const {
  const Commit& commit = change.commit;
  if (!options_.choice.has_transaction(change)) return;
  declare_arrival(options_, change, printed.out);
  const FilteredRow* const row = worker.reader.read(batch, change);
  if (row == nullptr || !options_.choice.has_op(row->op)) return;
  // There a rewrite is a TRUNCATE, which only its rows make up for.
  if (options_.format == RowFormat::kDebezium && row->op == Op::kDdl && change.message() == nullptr &&
      !options_.choice.has_op(Op::kReload))
    return;

  if (commit.lsn != printed.edges.last_commit) {
    const bool is_lone_message = commit.xid == Xid{} && change.message() != nullptr;
    if (printed.edges.is_open) printed.out.text.append(worker.printer->closing());
    if (!is_lone_message) worker.printer->heading(commit, printed.out.text);
    if (!printed.edges.first_commit) printed.edges = {commit.lsn, {}, printed.out.text.size()};
    printed.edges.last_commit = commit.lsn;
    printed.edges.is_open = !is_lone_message;
    printed.transactions += commit.xid != Xid{} ? 1 : 0;
    if (!options_.choice.xids.empty()) printed.xids.insert(commit.xid);
  }
  worker.printer->print(batch, change, *row, printed.out);
  printed.rows += row->has_before() || row->has_after() ? 1 : 0;
  printed.rows_with_unknowns += std::exchange(printed.out.lacks_value, false) ? 1 : 0;
  printed.gaps += row->op == Op::kGap ? 1 : 0;
}

void PrintSink::deliver(Printed printed) {
  const EdgeCommits& edges = printed.edges;
  const bool continues = edges.first_commit && edges.first_commit == last_delivered_;
  if (edges.first_commit) {
    if (!continues) close_transaction();
    last_delivered_ = edges.last_commit;
    is_open_ = edges.is_open;
  }
  printed_.transactions += printed.transactions - (continues && printed.transactions > 0 ? 1 : 0);
  printed_.rows += printed.rows;
  printed_.rows_with_unknowns += printed.rows_with_unknowns;
  printed_.gaps += printed.gaps;
  for (const std::string& warning : printed.out.warnings) printed_.warn(warning);
  for (const auto& [table, reason] : printed.out.omitted) printed_.declare_unshown(table, reason);
  omitted_.merge(printed.out.omitted);
  printed_xids_.merge(printed.xids);

  Buffer& text = printed.out.text;
  if (!text.empty()) out_.write(text.bytes().subspan(continues ? edges.heading_size : 0));
  if (printed.error) {
    jobs_.cancel();
    std::rethrow_exception(printed.error);
  }
  if (text.capacity() > std::max<std::size_t>(options_.memory / 16, 2 << 20)) return;
  text.clear();
  texts_.give(std::make_unique<Buffer>(std::move(text)), printed.thread);
}

void PrintSink::finish(DecodeSummary& summary) {
  flush();
  options_.choice.require_xids(printed_xids_);
  summary.transactions = printed_.transactions;
  summary.rows = printed_.rows;
  summary.rows_with_unknowns = printed_.rows_with_unknowns;
  summary.gaps = printed_.gaps;
  for (std::string& warning : printed_.warnings) summary.warn(std::move(warning));
  for (const auto& [table, reason] : omitted_) summary.declare_unshown(table, reason);
}

}  // namespace walsift
