#include "sink/export/reload_requests.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <sstream>

#include "base/error.h"

namespace walsift {
namespace {

constexpr std::string_view kExpiryKind = "+expiry", kHoldKind = "+hold";

// Each has a file of its own, so that answering one never removes another that came meanwhile.
void write_request(const Folder& folder, Oid table, std::string_view kind, std::string_view content) {
  const std::string requests = folder.internal("requests");
  make_folder(requests);
  File::open(folder.internal()).sync();
  std::random_device random;
  replace_file(fmt::format("{}/{}{}-{:08x}{:08x}", requests, raw(table), kind, random(), random()),
               to_bytes(content));
}

ReloadRequest read_request(const std::filesystem::path& path) {
  const std::string name = path.filename();
  char* kind = nullptr;
  ReloadRequest request{static_cast<Oid>(std::strtoul(name.c_str(), &kind, 10)), read_file(path), path};
  std::istringstream content(request.cause);
  if (std::string_view(kind).starts_with(kExpiryKind)) {
    for (std::int16_t number = 0; content >> number;) request.expiring.push_back(number);
    request.cause = "its TTL in ClickHouse deletes by a column that an update may change";
  } else if (std::string_view(kind).starts_with(kHoldKind)) {
    std::getline(content >> request.held_by >> std::ws, request.cause, '\0');
  }
  return request;
}

}  // namespace

void request_reload(const Folder& folder, Oid table, std::string_view cause) {
  write_request(folder, table, "", cause);
}

void request_expiry(const Folder& folder, Oid table, std::span<const std::int16_t> columns) {
  write_request(folder, table, kExpiryKind, fmt::format("{}", fmt::join(columns, " ")));
}

void request_hold(const Folder& folder, Oid table, std::uint32_t loader, std::string_view cause) {
  write_request(folder, table, kHoldKind, fmt::format("{} {}", loader, cause));
}

std::vector<ReloadRequest> reload_requests(const Folder& folder) {
  std::vector<ReloadRequest> found;
  if (!path_exists(folder.internal("requests"))) return found;
  for (const auto& item : std::filesystem::directory_iterator(folder.internal("requests"))) {
    const std::string name = item.path().filename();
    if (name.find('.') != std::string::npos) continue;  // it is still being written
    try {
      found.push_back(read_request(item.path()));
    } catch (const Error&) {
      if (path_exists(item.path())) throw;
    }
  }
  std::ranges::sort(found, {}, &ReloadRequest::path);
  return found;
}

}  // namespace walsift
