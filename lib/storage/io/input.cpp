#include "storage/io/input.h"

#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "base/option_names.h"

namespace walsift {
namespace {

std::string use_restore_command() {
  return worded(
      "Let the tool that wrote it unpack it: give <restore-command> 'COMMAND %f %p', as you would to a "
      "server.");
}

bool has_compression_suffix(std::string_view path) {
  constexpr std::array<std::string_view, 7> kSuffixes = {".snappy", ".gz", ".zst", ".lz4",
                                                         ".bz2",    ".xz", ".lzma"};
  return std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return path.ends_with(suffix); });
}

// Every major's page magic is 0xD1xx.
bool looks_plain(Bytes head) {
  const auto is_text = [](std::uint8_t c) { return c >= '\t' && c < 0x7F; };
  return (head.size() >= 2 && head[1] == 0xD1) ||
         (!head.empty() && (head[0] == 0 || is_text(head[0])) && std::ranges::all_of(head, is_text));
}

class ExtentStream final : public ByteStream {
 public:
  explicit ExtentStream(FileExtent extent) : ByteStream(extent.path), rest_(std::move(extent)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    if (rest_.offset > kFurthest) return 0;
    const std::size_t count =
        rest_.file->read_at(rest_.offset, into.first(std::min<std::uint64_t>(into.size(), rest_.size)));
    skip(count);
    return count;
  }

  void skip(std::uint64_t count) override {
    count = std::min({count, rest_.size, UINT64_MAX - rest_.offset});
    rest_.offset += count;
    rest_.size -= count;
  }

 private:
  static constexpr std::uint64_t kFurthest = std::uint64_t{1} << 62;  // the system refuses offsets near 2^63

  FileExtent rest_;
};

FileExtent opened(FileExtent extent) {
  if (!extent.file) extent.file = std::make_shared<File>(File::open(extent.path));
  return extent;
}

}  // namespace

StreamPtr open_extent(FileExtent extent) { return std::make_unique<ExtentStream>(opened(std::move(extent))); }

StreamPtr inflate_as(StreamPtr stored, std::string_view codec) {
  return std::make_unique<Input>(std::move(stored), codec_named(codec));
}

StreamPtr inflate_if_packed(StreamPtr stored) { return std::make_unique<Input>(std::move(stored)); }

Input::Input(FileExtent extent, bool unfinished)
    : ByteStream(extent.path),
      extent_(opened(std::move(extent))),
      source_(open_extent(extent_)),
      unfinished_(unfinished) {
  detect();
}

Input::Input(StreamPtr stored, bool unfinished)
    : ByteStream(stored->path()),
      extent_{.path = path()},
      source_(std::move(stored)),
      unfinished_(unfinished) {
  detect();
}

Input::Input(StreamPtr stored, const Codec& codec)
    : ByteStream(stored->path()), extent_{.path = path()}, source_(std::move(stored)), codec_(&codec) {}

void Input::detect() {
  position_ = source_->read({stored_.prepare(kCodecMagicSize), kCodecMagicSize});
  stored_.advance(position_);
  pending_ = stored_.bytes();
  codec_ = detect_codec(pending_, path());
  if (codec_ != nullptr && codec_->make_decoder == nullptr) {
    throw Error(fmt::format("\"{}\" is {}", path(), codec_->name), use_restore_command());
  }
  if (codec_ == nullptr && !unfinished_ && has_compression_suffix(path()) && !looks_plain(pending_)) {
    throw CompressionError(
        fmt::format(
            "\"{}\" {}", path(),
            pending_.empty() ? "is empty" : "is not in the format of its name: it is damaged or encrypted"),
        worded("Put a good copy in its place. For WAL-G's libsodium, set WALG_LIBSODIUM_KEY. For any other "
               "cipher, "
               "give <restore-command> 'COMMAND %f %p'."));
  }
}

std::size_t Input::read(std::span<std::uint8_t> into) {
  if (codec_ == nullptr) return read_plain(into);
  std::span<std::uint8_t> room = into;
  if (!started_) started_ = inflate_at_once(room);
  while (!room.empty()) {
    if (pending_.empty()) refill(room.size());
    if (!decoder_ && !start_stream()) break;
    const std::size_t before = room.size() + pending_.size();
    try {
      if (decoder_->step(pending_, room)) decoder_.reset();
    } catch (const Error& error) {
      fail(fmt::format("is corrupt ({})", error.cause()));
    }
    if (decoder_ && room.size() + pending_.size() == before) {
      if (!unfinished_ && !decoder_->may_end()) fail(fmt::format("is cut off after {} bytes", position_));
      break;
    }
  }
  return into.size() - room.size();
}

void Input::skip(std::uint64_t count) {
  if (codec_ != nullptr) return ByteStream::skip(count);
  const std::size_t held = std::min<std::uint64_t>(count, pending_.size());
  pending_ = pending_.subspan(held);
  source_->skip(count - held);
}

std::size_t Input::read_plain(std::span<std::uint8_t> into) {
  const std::size_t held = std::min(into.size(), pending_.size());
  std::copy_n(pending_.data(), held, into.data());
  pending_ = pending_.subspan(held);
  return held + source_->read(into.subspan(held));
}

// libdeflate cannot read a part of a stream or say what is wrong with it, so whatever it refuses is left in
// `pending_` for zlib.
bool Input::inflate_at_once(std::span<std::uint8_t>& room) {
  constexpr std::size_t kWorthwhile = std::size_t{1} << 20;
  if (codec_->name != "gzip" || room.size() < kWorthwhile) return false;
  const std::size_t count = source_->read({stored_.prepare(room.size()), room.size()});
  stored_.advance(count);
  position_ += count;
  pending_ = stored_.bytes();
  if (count == room.size()) return false;

  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  std::size_t used = 0, made = 0;
  if (libdeflate_gzip_decompress_ex(inflater.get(), pending_.data(), pending_.size(), room.data(),
                                    room.size(), &used, &made) != LIBDEFLATE_SUCCESS) {
    return false;
  }
  pending_ = pending_.subspan(used);
  room = room.subspan(made);
  return true;
}

// Reads little for a look at the first bytes. A decoder that gets much at once saves itself a copy.
void Input::refill(std::size_t wanted) {
  const std::size_t size = std::clamp<std::size_t>(wanted, 32 << 10, 1 << 20);
  stored_.clear();
  stored_.advance(source_->read({stored_.prepare(size), size}));
  position_ += stored_.size();
  pending_ = stored_.bytes();
}

// Streams may follow one another, and zeros may pad them.
bool Input::start_stream() {
  const bool is_first = !std::exchange(started_, true);
  while (!is_first && !pending_.empty() && pending_.front() == 0) {
    pending_ = pending_.subspan(1);
    if (pending_.empty()) refill(0);
  }
  if (is_first || !pending_.empty()) decoder_ = codec_->make_decoder();
  return decoder_ != nullptr;
}

void Input::fail(const std::string& cause) const {
  throw CompressionError(fmt::format("the {} data of \"{}\" {}", codec_->name, path(), cause),
                         "Put a good copy of the file in its place.");
}

std::string read_content(FileExtent extent, std::size_t limit) {
  Input input(std::move(extent));
  return read_all(input, limit);
}

}  // namespace walsift
