#include "storage/io/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <exception>

#include "base/ascii.h"

namespace walsift {
namespace {

constexpr std::size_t kReadSize = std::size_t{64} << 10;

}  // namespace

struct TarReader::State {
  // Exceptions must not cross libarchive's frames.
  template <class Call>
  std::int64_t guard(Call call) {
    try {
      return static_cast<std::int64_t>(call());
    } catch (...) {
      failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_ssize_t on_read(archive* /*tar*/, void* self, const void** data) {
    auto& state = *static_cast<State*>(self);
    *data = state.block.data();
    return state.guard([&] { return state.content->read({state.block.data(), kReadSize}); });
  }

  // Leaves the last block to be read, so that a file that is cut off is noticed.
  static la_int64_t on_skip(archive* /*tar*/, void* self, la_int64_t wanted) {
    auto& state = *static_cast<State*>(self);
    if (wanted <= 512) return 0;
    return state.guard([&] {
      state.content->skip(static_cast<std::uint64_t>(wanted - 512));
      return wanted - 512;
    });
  }

  void check(std::int64_t status) const {
    if (failure) std::rethrow_exception(failure);
    if (status >= ARCHIVE_OK) return;
    const char* const cause = archive_error_string(tar.get());
    throw Error(fmt::format("\"{}\" is not a whole tar file: {}", content->path(),
                            cause != nullptr ? trim(cause) : "it is cut off"),
                "Put a good copy of the file in its place.");
  }

  StreamPtr content;
  std::shared_ptr<File> plain_file;  // if the content lies in a local file as it is
  Buffer block;
  std::exception_ptr failure;
  std::unique_ptr<archive, int (*)(archive*)> tar{archive_read_new(), archive_read_free};
  TarMember member;
  bool member_is_sparse = false;
  std::shared_ptr<File> copies;
  std::uint64_t copied = 0;
};

TarReader::TarReader(const std::string& path) : state_(std::make_unique<State>()) {
  auto input = std::make_unique<Input>(FileExtent{.path = path});
  if (!input->compressed()) state_->plain_file = std::make_shared<File>(File::open(path));
  state_->content = std::move(input);
  open();
}

TarReader::TarReader(StreamPtr content) : state_(std::make_unique<State>()) {
  state_->content = std::move(content);
  open();
}

void TarReader::open() {
  archive* const tar = state_->tar.get();
  if (tar == nullptr) throw std::bad_alloc();
  state_->block.prepare(kReadSize);
  state_->check(archive_read_support_format_tar(tar));
  state_->check(archive_read_open2(tar, state_.get(), nullptr, State::on_read, State::on_skip, nullptr));
}

TarReader::~TarReader() = default;

std::optional<TarMember> TarReader::next() {
  while (true) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(state_->tar.get(), &entry);
    if (status != ARCHIVE_WARN) state_->check(status);  // it warns of names that are foreign to the locale
    if (status == ARCHIVE_EOF) {
      state_->content->skip(UINT64_MAX);  // on to the codec's checksum
      return std::nullopt;
    }
    const char* const path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    if (archive_entry_hardlink(entry) != nullptr) continue;
    std::string_view name = path;
    consume(name, "./");
    state_->member = {std::string(name), static_cast<std::uint64_t>(archive_entry_size(entry))};
    state_->member_is_sparse = archive_entry_sparse_count(entry) > 0;
    return state_->member;
  }
}

std::size_t TarReader::read(std::span<std::uint8_t> into) {
  std::size_t done = 0;
  while (done < into.size()) {
    const la_ssize_t count = archive_read_data(state_->tar.get(), into.data() + done, into.size() - done);
    state_->check(count);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

std::optional<std::uint64_t> TarReader::offset() const {
  if (state_->member_is_sparse) return std::nullopt;
  return static_cast<std::uint64_t>(archive_filter_bytes(state_->tar.get(), 0));
}

FileExtent TarReader::extent() {
  State& state = *state_;
  FileExtent extent{state.content->path() + '/' + state.member.name, state.plain_file, 0, state.member.size};
  if (const std::optional<std::uint64_t> start = offset(); start && state.plain_file) {
    extent.offset = *start;
    return extent;
  }
  if (!state.copies) state.copies = std::make_shared<File>(File::temporary());
  extent.file = state.copies;
  extent.offset = state.copied;
  Buffer piece;
  while (const std::size_t count = read({piece.prepare(kReadSize), kReadSize})) {
    state.copies->write({piece.data(), count});
    state.copied += count;
  }
  extent.size = state.copied - extent.offset;
  return extent;
}

bool has_tar_name(std::string_view name) {
  constexpr std::array<std::string_view, 13> kSuffixes = {
      ".tar.snappy", ".tar",      ".tar.gz", ".tar.zst", ".tar.lz4", ".tar.xz", ".tar.lzma",
      ".tar.bz2",    ".tar.zstd", ".tgz",    ".tzst",    ".txz",     ".tbz2"};
  return std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return name.ends_with(suffix); });
}

bool is_tar_file(const std::string& path) {
  constexpr std::size_t kMagicOffset = 257;
  std::array<std::uint8_t, 512> header{};
  Input(FileExtent{.path = path}).read(header);
  return as_text(header).substr(kMagicOffset).starts_with("ustar");
}

}  // namespace walsift
