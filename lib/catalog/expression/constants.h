// The constants of stored expressions.
#pragma once

#include "catalog/expression/object_names.h"

namespace walsift {

// A string in quotes, or NULL: for a place that gives it its type.
std::string untyped_constant(const NodeTree& constant, ObjectNames& names);

// Reads back with the constant's own type.
std::string typed_constant(const NodeTree& constant, ObjectNames& names);

}  // namespace walsift
