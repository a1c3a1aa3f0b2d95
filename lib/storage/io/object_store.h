// Where an archive or a repository lies: a folder, a bucket, or the far side of a restore command.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "storage/io/stream.h"

namespace walsift {

// The store has answered that there is no such file. A denial or an outage is never this.
class MissingFileError : public Error {
 public:
  using Error::Error;
};

struct ObjectInfo {
  std::string key;
  std::uint64_t size = 0;
  std::string version;  // changes whenever the content may have; empty if the store cannot tell
};

struct FolderContent {
  std::vector<ObjectInfo> objects;   // by key
  std::vector<std::string> folders;  // the same; each is a key that ends in a slash
};

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = UINT64_MAX;  // it is cut at the end of the object
};

// Keys are relative to the store's root, with slashes. One that could lead outside it is an Error, so names
// from a repository's own files may be passed as they are. Any thread may use a store. One that is remote
// retries by itself, and throws an Interruption when it gives up.
class ObjectStore {
 public:
  ObjectStore(const ObjectStore&) = delete;
  ObjectStore& operator=(const ObjectStore&) = delete;
  virtual ~ObjectStore() = default;

  // The path or URL of a key, for messages.
  std::string path(std::string_view key = {}) const { return root_ + std::string(key); }
  // If so, its paths are no paths of this machine, and each call may take a round trip.
  virtual bool is_remote() const = 0;

  // What lies directly in `folder`, which is empty or ends in a slash, and has a key greater than `after`.
  // A folder that does not exist is empty.
  FolderContent list(const std::string& folder, const std::string& after = {}) const;
  std::optional<ObjectInfo> stat(const std::string& key) const;
  // The stored bytes. A remote store keeps what it has fetched until `list` or `stat` shows another version,
  // so ask one of those before reading a file again that is rewritten in place. MissingFileError may come
  // from here or from the first read.
  StreamPtr open(const std::string& key, ByteRange range = {}) const;
  // A hint that `open` will follow. It returns at once, and failures are left for the reading to meet.
  void prefetch(const std::string& key, ByteRange range = {}) const;

 protected:
  explicit ObjectStore(std::string root) : root_(std::move(root)) {}

 private:
  void check_key(std::string_view key) const;

  virtual FolderContent list_folder(const std::string& folder, const std::string& after) const = 0;
  virtual std::optional<ObjectInfo> stat_object(const std::string& key) const = 0;
  virtual StreamPtr open_object(const std::string& key, ByteRange range) const = 0;
  virtual void prefetch_object(const std::string& /*key*/, ByteRange /*range*/) const {}

  std::string root_;  // empty, or ends in a slash
};

using Store = std::shared_ptr<const ObjectStore>;

}  // namespace walsift
