// What passes to a table that takes another's name.
#pragma once

#include "catalog/table.h"

// A table that takes over an entry's name gets the columns that the entry meant for the table before it,
// whatever those had come to be called.
//
// That table may be long gone, so it leaves a legacy: a Binding whose `columns` match the entry's one by one.
// Each has the column's last name, or none if it was dropped. Its number is kDropped if the entry's own word
// had passed to another column, which must not get in by that.

namespace walsift {

// Legacies are kept, and saved, as the bindings of this table.
inline constexpr Oid kLegacies{};

// Returns whether they have changed.
bool leave_legacies(const Table& table, Bindings& legacies);

// For a binding that the table has just got by its name.
void take_legacy(Binding& binding, const Table& table, const Bindings& legacies);

}  // namespace walsift
