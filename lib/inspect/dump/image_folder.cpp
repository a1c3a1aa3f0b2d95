#include "inspect/dump/image_folder.h"

#include <fmt/core.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "pg/record/rmgr_names.h"

namespace walsift {

ImageFolder::ImageFolder(std::string path, Lineage lineage)
    : path_(std::move(path)), lineage_(std::move(lineage)) {
  namespace fs = std::filesystem;
  std::error_code failure;
  if (fs::create_directories(path_, failure)) fs::permissions(path_, fs::perms::owner_all, failure);
  const bool is_empty = !failure && fs::is_empty(path_, failure);
  if (failure) throw Error(fmt::format("could not use the folder \"{}\": {}", path_, failure.message()));
  if (!is_empty) {
    throw Error(fmt::format("the folder \"{}\" is not empty", path_),
                "Give --save-fullpage a new or empty folder.");
  }
}

void ImageFolder::save(const Record& record) const {
  for (const BlockRef& block : record.blocks()) {
    if (!block.has_image()) continue;
    std::array<std::uint8_t, kBlockSize> page{};
    restore_page(block.image, page);
    const Lsn lsn = record.lsn();
    File::create(fmt::format("{}/{:08X}-{:08X}-{:08X}.{}.{}.{}.{}_{}", path_, lineage_.timeline_at(lsn),
                             lsn.value >> 32, lsn.value & 0xFFFFFFFF, raw(block.file.tablespace),
                             raw(block.file.database), raw(block.file.number), block.number,
                             fork_name(block.fork)))
        .write(page);
  }
}

}  // namespace walsift
