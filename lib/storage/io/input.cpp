#include "storage/io/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace walsift {
namespace {

constexpr const char* kUseRestoreCommand =
    "Let the tool that wrote it unpack it: give --restore-command 'COMMAND %f %p', as you would to a server.";

bool has_compression_suffix(std::string_view path) {
  constexpr std::array<std::string_view, 6> kSuffixes = {".gz", ".zst", ".lz4", ".bz2", ".xz", ".lzma"};
  return std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return path.ends_with(suffix); });
}

// Every major's page magic is 0xD1xx.
bool looks_plain(Bytes head) {
  const auto is_text = [](std::uint8_t c) { return c >= '\t' && c < 0x7F; };
  return (head.size() >= 2 && head[1] == 0xD1) ||
         (!head.empty() && (head[0] == 0 || is_text(head[0])) && std::ranges::all_of(head, is_text));
}

}  // namespace

Input::Input(FileExtent extent, bool unfinished) : extent_(std::move(extent)), unfinished_(unfinished) {
  if (!extent_.file) extent_.file = std::make_shared<File>(File::open(extent_.path));
  std::array<std::uint8_t, kCodecMagicSize> bytes{};
  const Bytes head(bytes.data(), read_stored(bytes));
  position_ = 0;
  codec_ = detect_codec(head, extent_.path);
  if (codec_ != nullptr && codec_->make_decoder == nullptr) {
    throw Error(fmt::format("\"{}\" is {}", extent_.path, codec_->name), kUseRestoreCommand);
  }
  if (codec_ == nullptr && !unfinished_ && has_compression_suffix(extent_.path) && !looks_plain(head)) {
    throw CompressionError(
        fmt::format(
            "\"{}\" {}", extent_.path,
            head.empty() ? "is empty" : "is not in the format of its name: it is damaged or encrypted"),
        "Put a good copy in its place. For an encrypted archive, give --restore-command 'COMMAND %f %p'.");
  }
}

std::size_t Input::read(std::span<std::uint8_t> into) {
  if (codec_ == nullptr) return read_stored(into);
  std::span<std::uint8_t> room = into;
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
      if (!unfinished_) fail(fmt::format("is cut off after {} bytes", position_));
      break;
    }
  }
  return into.size() - room.size();
}

void Input::skip(std::uint64_t count) {
  if (codec_ == nullptr) {
    position_ += std::min(count, extent_.size - position_);
    return;
  }
  Buffer scratch;
  while (count > 0) {
    const std::size_t size = std::min<std::uint64_t>(count, 256 << 10);
    if (read({scratch.prepare(size), size}) < size) return;
    count -= size;
  }
}

std::size_t Input::read_stored(std::span<std::uint8_t> into) {
  into = into.first(std::min<std::uint64_t>(into.size(), extent_.size - position_));
  const std::size_t count = extent_.file->read_at(extent_.offset + position_, into);
  position_ += count;
  return count;
}

// Reads little for a look at the first bytes. A decoder that gets much at once saves itself a copy.
void Input::refill(std::size_t wanted) {
  const std::size_t size = std::clamp<std::size_t>(wanted, 32 << 10, 1 << 20);
  std::uint8_t* const data = stored_.prepare(size);
  pending_ = {data, read_stored({data, size})};
}

// Streams may follow one another, and zeros may pad them.
bool Input::start_stream() {
  while (!pending_.empty() && pending_.front() == 0) {
    pending_ = pending_.subspan(1);
    if (pending_.empty()) refill(0);
  }
  if (!pending_.empty()) decoder_ = codec_->make_decoder();
  return decoder_ != nullptr;
}

void Input::fail(const std::string& cause) const {
  throw CompressionError(fmt::format("the {} data of \"{}\" {}", codec_->name, extent_.path, cause),
                         "Put a good copy of the file in its place.");
}

std::string read_content(FileExtent extent, std::size_t limit) {
  Input input(std::move(extent));
  Buffer content;
  const std::size_t size = input.read({content.prepare(limit + 1), limit + 1});
  if (size > limit) throw Error(fmt::format("\"{}\" holds more than {} bytes", input.extent().path, limit));
  content.advance(size);
  return std::string(content.text());
}

}  // namespace walsift
