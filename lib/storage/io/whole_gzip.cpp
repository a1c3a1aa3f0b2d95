#include "storage/io/whole_gzip.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <new>

namespace walsift {

bool inflate_whole_gzip(const FileExtent& open_file, std::span<std::uint8_t> into) {
  const File& file = *open_file.file;
  const std::uint64_t size = std::min(open_file.size, file.size());
  std::array<std::uint8_t, kCodecMagicSize> head{};
  const Codec* const codec = detect_codec({head.data(), file.read_at(open_file.offset, head)}, {});
  if (codec == nullptr || codec->name != "gzip" || size > 2 * into.size()) return false;

  Buffer stored;
  stored.advance(file.read_at(open_file.offset, {stored.prepare(size), size}));
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  std::size_t used = 0;
  return libdeflate_gzip_decompress_ex(inflater.get(), stored.data(), stored.size(), into.data(), into.size(),
                                       &used, nullptr) == LIBDEFLATE_SUCCESS &&
         used == size;
}

}  // namespace walsift
