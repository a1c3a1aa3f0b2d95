#include "storage/archive/listing.h"

#include <unistd.h>

namespace walsift {
namespace {

// pg_receivewal takes the suffix off when the segment is full, which may be since the folder was listed.
FileExtent open_partial(FileExtent extent) {
  constexpr std::string_view kSuffix = ".partial";
  try {
    extent.file = std::make_shared<File>(File::open(extent.path));
  } catch (const Error&) {
    if (!extent.path.ends_with(kSuffix) || ::access(extent.path.c_str(), F_OK) == 0) throw;
    extent.path.resize(extent.path.size() - kSuffix.size());
  }
  return extent;
}

}  // namespace

FileExtent WalFile::fetch() const {
  if (!restore_command) return partial() && !extent.file ? open_partial(extent) : extent;
  if (auto fetched = restore_command->fetch(extent.path)) return std::move(*fetched);
  throw MissingFileError("the restore command does not have " + extent.path);
}

bool Listing::add(std::string_view name) {
  const auto parsed = parse_wal_file_name(name);
  if (!parsed) return false;
  entries.push_back({*parsed, static_cast<std::uint32_t>(texts.size())});
  texts.append(name).push_back('\0');
  return true;
}

WalFile Listing::file(const Entry& entry) const {
  if (!extents.empty()) {
    return {entry.name, extents[static_cast<std::size_t>(&entry - entries.data())], is_pg_wal};
  }
  return {entry.name, {.path = folder + &texts[entry.text_offset]}, is_pg_wal, restore_command};
}

std::string_view Listing::home() const {
  const std::string_view path = folder;
  const std::string_view last = base_name(path.substr(0, path.size() - 1));
  return last.size() == 16 && is_hexadecimal(last) ? path.substr(0, path.size() - 17) : path;
}

}  // namespace walsift
