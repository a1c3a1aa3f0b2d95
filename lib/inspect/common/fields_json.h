// A tree of fields as JSON.
#pragma once

#include "base/buffer.h"
#include "inspect/common/fields.h"

namespace walsift {

// The fields as `"name":value` between commas, without braces.
void print_json_members(const Fields& fields, Buffer& out);

}  // namespace walsift
