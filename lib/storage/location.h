// Turns what the user names, a path or a URL, into a store.
#pragma once

#include <string>
#include <string_view>

#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

bool is_store_url(std::string_view location);

// A folder, or s3://BUCKET/PREFIX. It makes no request yet. All stores of a process share one cache.
Store open_store(const std::string& location, const Patience& patience);

}  // namespace walsift
