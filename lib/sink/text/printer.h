// The formats in which changes are printed.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/terminal.h"
#include "rows/filter/filtered_reader.h"

namespace walsift {

// The text of one batch of changes.
struct Printout {
  Buffer text;
  bool lacks_value = false;  // the printer sets it when it has declared a value of the last change unknown
  std::set<std::string> warnings;
  std::map<Oid, std::string> omitted;  // the tables that have changes which the format cannot show, and why
};

// Prints changes in one format. Use one per thread.
class ChangePrinter {
 public:
  virtual ~ChangePrinter() = default;

  // What stands before a transaction's first printed change.
  virtual void heading(const Commit& /*commit*/, Buffer& /*out*/) {}
  // What stands after its last one.
  virtual std::string_view closing() const { return {}; }
  // False if it has no use for the row's unknown values.
  virtual bool shows_unknowns(const Change& /*change*/, const FilteredRow& /*row*/) const { return true; }
  virtual void print(const ChangeBatch& batch, const Change& change, const FilteredRow& row,
                     Printout& out) = 0;
};

std::unique_ptr<ChangePrinter> make_json_printer();
// Only the object of the new row's columns. One whose value is unknown is left out.
std::unique_ptr<ChangePrinter> make_json_row_printer();
std::unique_ptr<ChangePrinter> make_text_printer(Palette palette);
std::unique_ptr<ChangePrinter> make_wal2json_printer();
std::unique_ptr<ChangePrinter> make_debezium_printer(std::string database);

// Whether an update is known to have left a value as it was. Equal TOAST pointers prove it without the value.
bool is_unchanged(const Value& before, const Value& after);

// Says why a value has to be declared unknown although its bytes are there.
std::string unprintable_warning(const Table& table, const Column& column, const UnprintableValue& error);
// For a format that has no event for a gap.
std::string gap_warning(const Notice& gap);

std::string json_string(std::string_view text);

}  // namespace walsift
