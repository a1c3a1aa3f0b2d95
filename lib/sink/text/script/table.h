// One table's part of a script: a call that declares it, and a COPY with one line for each image of a row.
//
//   \-  number  \N    note  values    delete the row that has these
//   \+  number  \N    note  values    insert it
//   \<  number  mask  note  values    update the row that has these ...
//   \>  number  mask  note  values    ... to these. The mask has a 1 for each column that changes.
//
// A note is a conflict that is known beforehand. Should the COPY fail, psql would run the lines as SQL. Their
// first backslash makes it throw each away as an unknown command.
#pragma once

#include "base/file.h"
#include "sink/text/copy_text.h"
#include "sink/text/script/fold.h"
#include "sink/text/script/options.h"

namespace walsift {

class ScriptTable {
 public:
  // Reads through the rows, and throws if one lacks a value that the script needs. `is_emptied` is set if
  // the changes follow a TRUNCATE.
  ScriptTable(const FoldedTable& folded, bool is_emptied, const ScriptOptions& options);

  bool empty() const { return effect_.empty(); }
  const Table& table() const { return folded_.table(); }
  const ChangeCounts& effect() const { return effect_; }
  std::uint64_t unchecked_rows() const { return unchecked_rows_; }

  // Its rows get the numbers from `first_row` on.
  void write(std::size_t number, std::size_t first_row, File& out) const;

 private:
  enum class Action : std::uint8_t { kNone, kInsert, kUpdate, kDelete };
  // What a line has to say of a column.
  enum class Need : std::uint8_t { kNothing, kCheck, kValue };
  struct Use {
    bool named = false, updated = false;
  };

  Action action_of(const FoldedRow& row) const;
  Need need(Action action, bool is_new, std::size_t i, const FoldedRow::Field& field) const;
  const Cell& cell(const FoldedRow::Field& field, bool is_new) const;
  void survey(const FoldedRow& row, Action action);
  std::optional<std::size_t> unchecked_column(const FoldedRow& row, Action action) const;
  std::string note(const FoldedRow& row, Action action) const;
  std::string declaration(std::size_t number) const;
  void append_line(const FoldedRow& row, Action action, bool is_new, std::size_t number,
                   std::string& out) const;

  const FoldedTable& folded_;
  bool undo_, checks_values_;
  std::vector<Use> uses_;
  ChangeCounts effect_;
  EscapedBytes escaped_bytes_ = EscapedBytes::kNone;
  std::uint64_t unchecked_rows_ = 0;
};

}  // namespace walsift
