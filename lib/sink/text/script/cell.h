// Values in repair scripts.
#pragma once

#include <string>

#include "catalog/table.h"

namespace walsift {

// A value on its way into a script: its field in COPY's text format, or else why it has none, and what tells
// it from other values. Two cells are equal if their values are.
class Cell {
 public:
  enum class Kind : char { kField, kUnknown, kOpaque, kUnprintable };

  // Of a value that nothing is known of.
  Cell() = default;
  Cell(const Type& type, const Value& value, Buffer& scratch) { assign(type, value, scratch); }

  void assign(const Type& type, const Value& value, Buffer& scratch);
  void assign_stored(std::string_view stored) { stored_ = stored; }
  const std::string& stored() const { return stored_; }

  Kind kind() const { return static_cast<Kind>(stored_.front()); }
  std::string_view field() const { return std::string_view(stored_).substr(1); }
  // A TOAST pointer tells values apart even if their content is unknown. A row that the WAL lacks has none.
  bool is_comparable() const { return kind() != Kind::kUnknown || !field().empty(); }
  bool operator==(const Cell& other) const { return stored_ == other.stored_ && is_comparable(); }

  // Throws unless the cell has a field.
  void require_field(const Table& table, const Column& column, Lsn lsn) const;

 private:
  std::string stored_{static_cast<char>(Kind::kUnknown)};
};

}  // namespace walsift
