#include "storage/location.h"

#include "storage/io/folder_store.h"

namespace walsift {

bool is_store_url(std::string_view location) { return location.starts_with("s3://"); }

Store open_store(const std::string& location, const Patience& /*patience*/) {
  return open_folder_store(location);
}

}  // namespace walsift
