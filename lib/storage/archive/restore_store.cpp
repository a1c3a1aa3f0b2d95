#include "storage/archive/restore_store.h"

namespace walsift {
namespace {

class RestoreStore final : public ObjectStore {
 public:
  explicit RestoreStore(std::shared_ptr<RestoreCommand> command)
      : ObjectStore(""), command_(std::move(command)) {}

  bool is_remote() const override { return true; }

 private:
  FolderContent list_folder(const std::string& /*folder*/, const std::string& /*after*/) const override {
    throw Error("a restore command cannot list its files");
  }

  std::optional<ObjectInfo> stat_object(const std::string& key) const override {
    const std::optional<FileExtent> file = command_->fetch(key);
    if (!file) return std::nullopt;
    return ObjectInfo{.key = key, .size = file->file->size()};
  }

  StreamPtr open_object(const std::string& key, ByteRange range) const override {
    const std::optional<FileExtent> file = command_->fetch(key);
    if (!file) throw MissingFileError("the restore command does not have " + key);
    return open_extent({key, file->file, range.offset, range.size});
  }

  std::shared_ptr<RestoreCommand> command_;
};

}  // namespace

Store open_restore_store(std::shared_ptr<RestoreCommand> command) {
  return std::make_shared<RestoreStore>(std::move(command));
}

}  // namespace walsift
