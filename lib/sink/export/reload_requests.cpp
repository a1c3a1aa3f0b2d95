#include "sink/export/reload_requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/error.h"

namespace walsift {

// Each has a file of its own, so that answering one never removes another that came meanwhile.
void request_reload(const Folder& folder, Oid table, std::string_view cause) {
  const std::string requests = folder.internal("requests");
  make_folder(requests);
  File::open(folder.internal()).sync();
  std::random_device random;
  replace_file(fmt::format("{}/{}-{:08x}{:08x}", requests, raw(table), random(), random()), to_bytes(cause));
}

std::vector<ReloadRequest> reload_requests(const Folder& folder) {
  std::vector<ReloadRequest> found;
  if (!path_exists(folder.internal("requests"))) return found;
  for (const auto& item : std::filesystem::directory_iterator(folder.internal("requests"))) {
    const std::string name = item.path().filename();
    if (name.find('.') != std::string::npos) continue;  // it is still being written
    try {
      found.push_back(
          {static_cast<Oid>(std::strtoul(name.c_str(), nullptr, 10)), read_file(item.path()), item.path()});
    } catch (const Error&) {
      if (path_exists(item.path())) throw;
    }
  }
  std::ranges::sort(found, {}, &ReloadRequest::path);
  return found;
}

}  // namespace walsift
