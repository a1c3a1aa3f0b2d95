#include "sink/export/manifest_reader.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/error.h"
#include "sink/export/manifest_json.h"

namespace walsift {
namespace {

bool is_at(const std::optional<File>& file, const std::string& path) {
  struct stat held{}, named{};
  return file && ::fstat(file->descriptor(), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

std::optional<File> open_if_there(const std::string& path) {
  try {
    if (path_exists(path)) return File::open(path);
  } catch (const Error&) {
    if (path_exists(path)) throw;
  }
  return std::nullopt;
}

std::string read_from(const File& file, std::uint64_t offset) {
  std::string text(std::max(file.size(), offset) - offset, '\0');
  text.resize(file.read_at(offset, {reinterpret_cast<std::uint8_t*>(text.data()), text.size()}));
  return text;
}

[[noreturn]] void throw_unreadable(const std::string& path, const Error& error) {
  throw Error(fmt::format("\"{}\"", path), "cannot be read: " + error.cause(),
              error.remedy().empty() ? "Restore the file, or export into a new folder." : error.remedy());
}

}  // namespace

std::vector<Entry> parse_merges(const Folder& folder, std::string_view text) try {
  std::vector<Entry> merged = parse_update(text).entries;
  if (merged.empty() || !std::ranges::all_of(merged, &Entry::batch)) throw Error("it lists no batches");
  return merged;
} catch (const Error& error) {
  throw_unreadable(folder.merges(), error);
}

ManifestReader::ManifestReader(Folder folder) : folder_(std::move(folder)) {
  if (!path_exists(folder_.manifest())) {
    throw Error(fmt::format("\"{}\" holds no export: it has no manifest.json", folder_.path()),
                "Give the folder that `walsift export --out` was given.");
  }
  refresh();
}

// The journal is opened first: it never begins later than a manifest that is read after it.
// Merges are read before both, which then have all their members.
void ManifestReader::refresh() {
  std::error_code denied;  // to a reader of the tables alone, for whom the manifest is enough
  const std::optional<File> merges =
      std::filesystem::exists(folder_.merges(), denied) ? open_if_there(folder_.merges()) : std::nullopt;
  if (!is_at(journal_, folder_.journal())) {
    journal_ = open_if_there(folder_.journal());
    journal_offset_ = 0;
  }
  if (!is_at(manifest_file_, folder_.manifest())) read_manifest();
  if (journal_) read_journal();
  if (merges) manifest_.take_merged(parse_merges(folder_, read_from(*merges, 0)));
}

void ManifestReader::read_manifest() {
  manifest_file_ = File::open(folder_.manifest());
  journal_offset_ = 0;
  std::string text = read_from(*manifest_file_, 0);
  try {
    manifest_ = parse_manifest(text);
  } catch (const Error& error) {
    throw_unreadable(folder_.manifest(), error);
  }
  File::open(folder_.path()).sync();  // as in `read_journal`
}

void ManifestReader::read_journal() {
  const std::string text = read_from(*journal_, journal_offset_);
  if (text.empty()) return;
  journal_->sync();  // The writer may not have yet, and what a power cut can undo must not be acted on.
  std::string_view rest = text;
  // A line that was being written has no end, or after a power cut, holes.
  for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
    if (end + 1 == rest.size() && rest.find('\0') != std::string_view::npos) return;
    try {
      manifest_.apply(parse_update(rest.substr(0, end)));
    } catch (const Error& error) {
      throw_unreadable(folder_.journal(), error);
    }
    journal_offset_ += end + 1;
  }
}

}  // namespace walsift
