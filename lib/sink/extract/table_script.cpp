#include "sink/extract/table_script.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "base/option_names.h"
#include "catalog/timescale.h"
#include "pg/sql_quoting.h"
#include "pg/types/encoding.h"
#include "pg/types/quoted_name.h"
#include "sink/extract/script_frame.h"
#include "sink/text/copy_text.h"
#include "sink/text/print_sink.h"

namespace walsift {
namespace {

// By a table's oid, the indexes of the columns that COPY takes.
using CopiedColumns = std::unordered_map<Oid, std::vector<std::size_t>>;

// What the printers have met, on their threads.
struct CopyFindings {
  std::atomic<bool> utf8_bytes = false, own_bytes = false;
  std::mutex mutex;
  std::set<std::pair<Oid, std::string>> columns_with_oids;  // with their tables

  EscapedBytes escaped_bytes() const {
    return own_bytes ? EscapedBytes::kOwn : utf8_bytes ? EscapedBytes::kUtf8 : EscapedBytes::kNone;
  }
};

class CopyPrinter final : public ChangePrinter {
 public:
  CopyPrinter(const CopiedColumns& columns, std::function<bool(Oid)> exists, bool for_terminal,
              CopyFindings& findings)
      : all_columns_(columns),
        findings_(findings),
        values_{DatumStyle::Form::kScript, std::move(exists), [this] { gave_oid_ = true; }},
        style_{values_, !for_terminal} {}

  void print(const ChangeBatch& /*batch*/, const Change& change, const FilteredRow& row,
             Printout& out) override {
    const Table& table = *change.table;
    if (std::exchange(table_, &table) != &table) columns_ = all_columns_.at(table.oid);
    for (const std::size_t& i : columns_) {
      if (&i != columns_.data()) out.text.append('\t');
      const Value& value = row.after[i];
      if (value.state == Value::State::kNull) {
        out.text.append("\\N");
      } else if (value.state == Value::State::kUnknown) {
        refuse(change, table.columns[i], "the backup and the WAL do not hold it");
      } else {
        append_known(change, table.columns[i], value, out.text);
      }
    }
    out.text.append('\n');
  }

 private:
  void append_known(const Change& change, const Column& column, const Value& value, Buffer& out) try {
    const EscapedBytes escaped = append_copy_value(out, *column.type, value, style_);
    if (escaped != EscapedBytes::kNone)
      (escaped == EscapedBytes::kOwn ? findings_.own_bytes : findings_.utf8_bytes) = true;
    if (!std::exchange(gave_oid_, false)) return;
    const std::lock_guard lock(findings_.mutex);
    findings_.columns_with_oids.emplace(change.table->oid,
                                        change.table->root().qualified_name() + "." + column.name);
  } catch (const UnprintableValue& error) {
    refuse(change, column, error.cause());
  }

  [[noreturn]] static void refuse(const Change& change, const Column& column, std::string_view reason) {
    throw Error(fmt::format("{}, row ({},{})", change.table->qualified_name(), change.new_tid.block,
                            change.new_tid.offset),
                fmt::format("the value of {} is unknown: {}", column.name, reason),
                worded("Leave the column or the row out with an entry of <table>."));
  }

  const CopiedColumns& all_columns_;
  CopyFindings& findings_;
  bool gave_oid_ = false;
  DatumStyle values_;
  CopyStyle style_;
  const Table* table_ = nullptr;
  std::span<const std::size_t> columns_;
};

// A hypertable comes as one table, with the rows of its chunks.
const Table& receiver_of(const ExtractedTable& chosen) {
  return is_chunk(*chosen.table) && chosen.top != chosen.table.get() ? *chosen.table->parent : *chosen.table;
}

class TableScript {
 public:
  TableScript(Extraction& extraction, const TableScriptOptions& options, File& out)
      : extraction_(extraction),
        options_(options),
        out_(out),
        summary_(extraction.summary()),
        catalogs_(extraction.pages(), extraction.catalog()) {}

  OtherObjects write() {
    define();
    const std::vector<const ExtractedTable*> tables = tables_to_fill();
    put(frame_opening());
    try {
      write_head();
      put(definitions_.before_rows);
      write_rows(tables);
      put(definitions_.after_rows);
    } catch (const Error&) {
      abandon();
      throw;
    }
    put(frame_closing());
    return definitions_.others;
  }

 private:
  void put(std::string_view text) { out_.write(to_bytes(text)); }

  void define() {
    DefinitionOptions wanted{.into = options_.into,
                             .data_only = options_.data_only,
                             .rows_are_in_doubt = extraction_.is_salvage()};
    for (const ExtractedTable& chosen : extraction_.tables()) {
      if (&receiver_of(chosen) == chosen.table.get()) wanted.tables.push_back(describe(chosen));
    }
    definitions_ = define_tables(catalogs_, wanted);
    head_remarks_ = summary_.warnings;
    for (const std::string& note : definitions_.notes) summary_.warn(note);
    for (const std::string& shortfall : definitions_.shortfalls) summary_.declare_unshown(Oid{}, shortfall);
  }

  WantedTable describe(const ExtractedTable& chosen) {
    const Table& table = *chosen.table;
    WantedTable wanted{.oid = table.oid, .has_all_rows = !chosen.plan.filter && chosen.is_stored};
    std::vector<std::int16_t> numbers;
    for (const std::size_t i : chosen.plan.columns) {
      if (can_carry(chosen, table.columns[i])) numbers.push_back(table.columns[i].number);
    }
    if (chosen.plan.lists_columns || numbers.size() < table.columns.size()) wanted.columns = numbers;
    return wanted;
  }

  // A new table takes opaque values as text, in hex.
  bool can_carry(const ExtractedTable& chosen, const Column& column) {
    const Type* const opaque = find_kind(*column.type, TypeKind::kOpaque);
    if (opaque == nullptr || !options_.data_only) return true;
    summary_.declare_unshown(
        chosen.table->oid,
        worded("{}.{} is left out, as the text form of type {} is not known; <format> json gives its bytes",
               chosen.top->qualified_name(), column.name, opaque->name));
    return false;
  }

  // The name of an object that the server lacks would fail the whole script.
  bool exists_before_rows(Oid object) const {
    if (is_built_in(object)) return true;
    return options_.into.empty() && definitions_.targets.contains(object);
  }

  std::vector<const ExtractedTable*> tables_to_fill() {
    std::vector<const ExtractedTable*> tables;
    for (const ExtractedTable& chosen : extraction_.tables()) {
      const auto target = definitions_.targets.find(receiver_of(chosen).oid);
      if (!chosen.has_rows() || target == definitions_.targets.end()) continue;
      tables.push_back(&chosen);
      std::vector<std::size_t>& columns = columns_[chosen.table->oid];
      for (const std::int16_t number : target->second.columns) {
        const Column* const own = chosen.table->column_named(receiver_of(chosen).column(number)->name);
        columns.push_back(static_cast<std::size_t>(own - chosen.table->columns.data()));
      }
    }
    if (options_.data_only) put_referenced_first(tables);
    return tables;
  }

  // Tables that exist check their foreign keys after each COPY. Keys that form a circle are deferred, if they
  // can be, so those that cannot decide the order.
  void put_referenced_first(std::vector<const ExtractedTable*>& tables) {
    std::unordered_map<Oid, std::vector<Oid>> referenced;
    for (const SystemRow& key : catalogs_.all("pg_constraint")) {
      if (key.letter("contype") == 'f' && !key.flag("condeferrable"))
        referenced[root_of(key.oid("conrelid"))].push_back(root_of(key.oid("confrelid")));
    }
    std::unordered_map<Oid, std::size_t> places;  // 0 while a table waits for those that it references
    std::size_t placed = 0;
    for (const ExtractedTable* const chosen : tables) {
      const Oid first = chosen->table->root().oid;
      if (!places.emplace(first, 0).second) continue;
      for (std::vector<Oid> path = {first}; !path.empty();) {
        std::vector<Oid>& rest = referenced[path.back()];
        if (rest.empty()) {
          places[path.back()] = ++placed;
          path.pop_back();
          continue;
        }
        const Oid next = rest.back();
        rest.pop_back();
        if (places.emplace(next, 0).second) path.push_back(next);
      }
    }
    std::ranges::sort(tables, {}, [&](const auto* each) {
      return std::pair(places.at(each->table->root().oid), each->table->oid);
    });
  }

  Oid root_of(Oid table) const {
    const Catalog& catalog = extraction_.catalog();
    const auto* const relation = catalog.find<ClassRow>(table);
    const auto links = catalog.parts<InheritsRow>(table);
    if (relation == nullptr || !relation->is_partition || links.begin() == links.end()) return table;
    return root_of(links.begin()->second.parent);
  }

  void write_head() {
    std::string text = fmt::format("\n-- Database {} as of {}.\n", printable(extraction_.database_name()),
                                   extraction_.moment_text());
    for (const std::string& warning : head_remarks_) text += "-- " + printable(warning) + "\n";
    put(text);
  }

  void write_rows(const std::vector<const ExtractedTable*>& tables) {
    if (tables.empty()) return;
    if (options_.data_only) {
      std::vector<std::string> names;
      names.reserve(tables.size());
      for (const ExtractedTable* const chosen : tables) {
        const Table& table = receiver_of(*chosen);
        names.push_back(quoted_name(options_.into.empty() ? table.schema : options_.into) + "." +
                        quoted_name(table.name));
      }
      put(silence_triggers(names));
    }
    CopyFindings findings;
    const auto make_printer = [&] {
      return std::make_unique<CopyPrinter>(
          columns_, [this](Oid object) { return exists_before_rows(object); }, is_terminal(Stream::kOutput),
          findings);
    };
    PrintSink sink(
        {.choice = {extraction_.filter()}, .memory = extraction_.sink_memory(), .make_printer = make_printer},
        extraction_.pool(), out_);
    extraction_.read(tables, [&](const ExtractedTable& chosen, std::shared_ptr<const ChangeBatch> batch) {
      if (&chosen != copying_) {
        sink.flush();
        begin_copy(chosen);
      }
      sink.consume(std::move(batch));
    });
    sink.finish(summary_);
    end_copy();
    put(require_encoding(findings.escaped_bytes(), catalogs_.encoding()));
    for (const auto& [table, column] : findings.columns_with_oids) {
      summary_.declare_unshown(
          table, fmt::format("some values of {} come as oids, which name other objects in another database",
                             column));
    }
    if (options_.data_only) put(restore_triggers());
  }

  const CopyTarget& target_of(const ExtractedTable& chosen) const {
    return definitions_.targets.at(receiver_of(chosen).oid);
  }

  void begin_copy(const ExtractedTable& chosen) {
    end_copy();
    const std::vector<std::size_t>& columns = columns_.at(chosen.table->oid);
    Buffer text;
    text.append("\nCOPY " + target_of(chosen).name);
    for (const std::size_t& i : columns) {
      text.append(&i == columns.data() ? " (" : ", ");
      append_sql_name(text, chosen.table->columns[i].name);
    }
    // With no list, an empty line would be the empty string of a table that has one column.
    text.append(columns.empty() ? " FROM stdin (NULL '');\n" : ") FROM stdin;\n");
    put(text.text());
    copying_ = &chosen;
  }

  void end_copy() {
    if (std::exchange(copying_, nullptr) != nullptr) put("\\.\n");
  }

  // So that psql fails too, at the end of a pipe. The error at hand may be that of this very output.
  void abandon() try {
    end_copy();
    put(frame_abandoning());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }

  Extraction& extraction_;
  const TableScriptOptions& options_;
  File& out_;
  DecodeSummary& summary_;
  SystemCatalogs catalogs_;
  Definitions definitions_;
  std::vector<std::string> head_remarks_;  // the warnings that the definitions' own comments lack
  CopiedColumns columns_;
  const ExtractedTable* copying_ = nullptr;
};

}  // namespace

OtherObjects write_table_script(Extraction& extraction, const TableScriptOptions& options, File& out) {
  return TableScript(extraction, options, out).write();
}

}  // namespace walsift
