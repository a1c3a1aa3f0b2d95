#include "sink/extract/plain_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/human.h"
#include "base/option_names.h"
#include "sink/columnar/mapping.h"
#include "sink/columnar/parquet/parquet.h"
#include "sink/export/draft_file.h"
#include "sink/export/output_names.h"
#include "sink/text/print_sink.h"

namespace walsift {
namespace {

constexpr std::size_t kRowGroupBytes = 64 << 20;
constexpr std::size_t kTablesNamed = 5;

void warn_of_opaque_types(Extraction& extraction) {
  for (const ExtractedTable& chosen : extraction.tables()) {
    for (const std::size_t i : chosen.plan.columns) {
      const Column& column = chosen.table->columns[i];
      if (const Type* const opaque = find_opaque(*column.type)) {
        extraction.summary().warn(fmt::format("{}.{} has values of type {}, which come as {}",
                                              chosen.top->qualified_name(), column.name, opaque->name,
                                              opaque->kind == TypeKind::kReference ? "oids" : "hex"));
      }
    }
  }
}

void require_one_table(const Extraction& extraction) {
  std::set<Oid> chosen;
  for (const ExtractedTable& each : extraction.tables()) chosen.insert(each.table->oid);
  std::vector<std::string> names;
  for (const ExtractedTable& each : extraction.tables()) {
    const auto is_chosen = [&](const auto& parent) { return chosen.contains(parent->oid); };
    if (each.top == each.table.get() && std::ranges::none_of(each.table->inherits, is_chosen))
      names.push_back(each.table->qualified_name());
  }
  if (names.size() <= 1) return;
  const std::size_t count = names.size();
  if (count > kTablesNamed) {
    names.resize(kTablesNamed + 1);
    names.back() = "...";
  }
  throw UsageError(
      worded("<format> json is for one table, but {} are chosen: {}", count, fmt::join(names, ", ")),
      worded("Choose one with <table>."));
}

// Holds the tables within the user's folder until all are whole.
class StagingFolder {
 public:
  explicit StagingFolder(const std::string& folder) : folder_(folder), path_(folder_ / ".unfinished") {
    std::filesystem::create_directories(folder_);
    if (!std::filesystem::create_directory(path_))
      throw Error(fmt::format("another run is writing to \"{}\"", folder), "Choose another folder.");
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  // The path of the table's file.
  std::string add(const std::string& wanted) {
    const std::string name =
        free_name(wanted, [&](const std::string& each) { return names_.contains(each); });
    names_.insert(name);
    std::filesystem::create_directory(path_ / name);
    return path_ / name / batch_file_name(1, parquet_format().extension);
  }

  void publish() const {
    for (const std::string& name : names_) std::filesystem::rename(path_ / name, folder_ / name);
  }

 private:
  std::filesystem::path folder_, path_;
  std::set<std::string> names_;
};

// The converter makes an export's blocks, of whose extra columns only `_exact` is kept.
class ParquetTable {
 public:
  ParquetTable(const ExtractedTable& top, std::string path) : path_(std::move(path)) {
    const Table& root = top.table->root();
    Layout layout;
    for (const std::size_t i : top.plan.columns) {
      const Column* const column = root.column_named(top.table->columns[i].name);
      const auto index = static_cast<std::size_t>(column - root.columns.data());
      Field& field = layout.columns.emplace_back(map_table(root, {&index, 1}, {}).columns.front());
      use_wkb(field, *column);
      if (column->name != "_exact") field.name = column->name;
    }
    Destination destination{root.oid, top.table->qualified_name(), {},
                            layout,   layout.all_fields(),         Audience::kParquet};
    converted_ = std::make_shared<Destination>(destination);
    keep_plain(destination.fields);
    written_ = std::make_shared<Destination>(std::move(destination));
    file_.emplace(path_ + ".draft", parquet_format(), written_);
    inexact_.resize(layout.columns.size());
  }

  struct Encoded {
    Chunk chunk;
    std::vector<std::uint64_t> inexact;
  };

  const std::shared_ptr<const Destination>& destination() const { return converted_; }

  // On any thread.
  Encoded encode(ConvertedRows rows) const {
    if (rows.block.rows == 0) return {};
    keep_plain(rows.block.columns);
    return {parquet_format().encode(written_->fields, rows.block), std::move(rows.inexact)};
  }

  void add(Encoded encoded, std::size_t group_bytes, DecodeSummary& summary) {
    if (encoded.chunk.rows == 0) return;
    for (std::size_t i = 0; i < inexact_.size(); ++i) inexact_[i] += encoded.inexact[i];
    summary.rows += encoded.chunk.rows;
    group_.chunk_rows += encoded.chunk.rows;
    group_.chunk_memory += encoded.chunk.memory();
    group_.chunks.push_back(std::move(encoded.chunk));
    if (group_.memory() < group_bytes) return;
    file_.value().add(std::exchange(group_, {}));
    file_.value().write();
  }

  void finish(DecodeSummary& summary) {
    if (!group_.chunks.empty()) file_.value().add(std::exchange(group_, {}));
    file_.value().finish(path_, true);
    for (std::size_t i = 0; i < inexact_.size(); ++i) {
      if (inexact_[i] == 0) continue;
      summary.warn(fmt::format("{} of {}.{} did not fit, and the exact text is in _exact",
                               count_text(inexact_[i], "value"), written_->name, written_->fields[i].name));
    }
  }

 private:
  template <class Item>
  void keep_plain(std::vector<Item>& items) const {
    const std::size_t count = converted_->layout.columns.size();
    items[count] = std::move(items[count + static_cast<std::size_t>(Meta::kExact)]);
    items.resize(count + 1);
  }

  std::string path_;
  std::shared_ptr<const Destination> converted_, written_;
  std::optional<DraftFile> file_;
  ChunkGroup group_;
  std::vector<std::uint64_t> inexact_;  // for each column
};

class ParquetTables {
 public:
  ParquetTables(Extraction& extraction, const std::string& folder)
      : extraction_(extraction),
        staging_(folder),
        next_(extraction.tables().data()),
        converter_(extraction.filter()),
        jobs_(extraction.pool(), extraction.sink_memory() / 2) {}

  void write() {
    extraction_.read([this](const ExtractedTable& chosen, const std::shared_ptr<const ChangeBatch>& batch) {
      pass_tables_before(&chosen + 1);
      if (!plan_ || plan_->table != chosen.table)
        plan_ = std::make_shared<Plan>(chosen.table, table_.value().destination());
      submit(batch);
    });
    pass_tables_before(extraction_.tables().data() + extraction_.tables().size());
    finish_table();
    staging_.publish();
  }

 private:
  // One that has no rows gets a file too, which shows its columns.
  void pass_tables_before(const ExtractedTable* end) {
    for (; next_ < end; ++next_) {
      if (next_->top != next_->table.get()) continue;
      finish_table();
      table_.emplace(*next_, staging_.add(wanted_name(next_->table->schema, next_->table->name)));
    }
  }

  void submit(const std::shared_ptr<const ChangeBatch>& batch) {
    while (jobs_.full() || jobs_.ready()) gather();
    const PlannedRows rows{{plan_}, {{0, 0, static_cast<std::uint32_t>(batch->changes.size())}}};
    jobs_.submit(*batch, 0, batch->changes.size(), [this, batch, rows](ChangeSlice& slice) {
      return table_.value().encode(std::move(converter_.convert(*batch, rows, slice).front()));
    });
  }

  void gather() try {
    table_.value().add(jobs_.take(), std::min(kRowGroupBytes, extraction_.sink_memory() / 2),
                       extraction_.summary());
  } catch (const TransactionError& error) {
    throw Error(error.place(), error.cause(),
                worded("Leave the column or the row out with an entry of <table>."));
  }

  void finish_table() {
    while (!jobs_.empty()) gather();
    if (table_) table_->finish(extraction_.summary());
  }

  Extraction& extraction_;
  StagingFolder staging_;
  const ExtractedTable* next_;  // the first that has not been begun
  std::optional<ParquetTable> table_;
  std::shared_ptr<const Plan> plan_;
  Converter converter_;
  SliceJobs<ParquetTable::Encoded> jobs_;  // last, as its jobs use the rest
};

}  // namespace

void write_json_rows(Extraction& extraction, File& out) {
  require_one_table(extraction);
  warn_of_opaque_types(extraction);
  PrintSink sink({.choice = {extraction.filter()},
                  .memory = extraction.sink_memory(),
                  .make_printer = make_json_row_printer},
                 extraction.pool(), out);
  extraction.read([&](const ExtractedTable& /*table*/, std::shared_ptr<const ChangeBatch> batch) {
    sink.consume(std::move(batch));
  });
  sink.finish(extraction.summary());
}

void require_free_folder(const std::string& folder) {
  std::error_code absent;
  if (!std::filesystem::exists(folder, absent)) return;
  if (std::filesystem::is_directory(folder) && std::filesystem::is_empty(folder)) return;
  throw UsageError(worded("<out> \"{}\" exists, and is no empty folder", folder),
                   "Nothing is overwritten, so choose a new folder.");
}

void write_parquet_tables(Extraction& extraction, const std::string& folder) {
  require_free_folder(folder);
  warn_of_opaque_types(extraction);
  ParquetTables(extraction, folder).write();
}

}  // namespace walsift
