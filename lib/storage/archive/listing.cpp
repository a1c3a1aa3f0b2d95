#include "storage/archive/listing.h"

#include <unistd.h>

#include <algorithm>
#include <array>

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

std::string key_of(const WalFile& file) { return file.extent.path.substr(file.store->path().size()); }

}  // namespace

std::string_view WalFile::sha1() const {
  constexpr std::size_t kDigits = 40;
  const std::string_view file_name = base_name(extent.path);
  const std::size_t dash = file_name.find('-');
  return dash == std::string_view::npos ? std::string_view() : file_name.substr(dash + 1, kDigits);
}

Input WalFile::open() const {
  if (!store && !decrypt) return Input(partial() && !extent.file ? open_partial(extent) : extent, partial());
  StreamPtr stored = store ? store->open(key_of(*this)) : open_extent(extent);
  return Input(decrypt ? decrypt(std::move(stored)) : std::move(stored), partial());
}

std::string WalFile::read_small(std::size_t limit) const {
  Input input = open();
  return read_all(input, limit);
}

void WalFile::prefetch() const {
  if (store) store->prefetch(key_of(*this));
}

bool Listing::add(std::string_view name, std::string_view version) {
  const auto parsed = parse_wal_file_name(name);
  if (!parsed) return false;
  entries.push_back({*parsed, static_cast<std::uint32_t>(texts.size())});
  texts.append(name).push_back('\0');
  texts.append(version).push_back('\0');
  return true;
}

std::string_view Listing::version_of(const Entry& entry) const {
  return &texts[entry.text_offset + name_of(entry).size() + 1];
}

WalFile Listing::file(const Entry& entry) const {
  if (!extents.empty()) {
    return {entry.name, extents[static_cast<std::size_t>(&entry - entries.data())], is_pg_wal};
  }
  return {.name = entry.name,
          .extent = {.path = folder + std::string(name_of(entry))},
          .in_pg_wal = is_pg_wal,
          .store = store,
          .decrypt = decrypt,
          .version = std::string(version_of(entry))};
}

std::string_view Listing::home() const {
  const std::string_view path = folder;
  const std::string_view last = base_name(path.substr(0, path.size() - 1));
  return last.size() == 16 && is_hexadecimal(last) ? path.substr(0, path.size() - 17) : path;
}

bool has_segments(const Listings& listings) {
  return std::ranges::any_of(listings, [](const auto& listing) {
    return std::ranges::any_of(listing->entries, [](const auto& entry) { return entry.name.is_segment(); });
  });
}

bool is_skipped_folder(std::string_view name) {
  constexpr std::array<std::string_view, 5> kSkipped = {"archive_status", "summaries", "incoming", "errors",
                                                        "lost+found"};
  return name.starts_with('.') || std::ranges::find(kSkipped, name) != kSkipped.end();
}

bool has_pg_wal_name(std::string_view folder) { return folder == "pg_wal/" || folder.ends_with("/pg_wal/"); }

}  // namespace walsift
