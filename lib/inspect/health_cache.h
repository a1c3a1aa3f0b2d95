#pragma once

#include <string>
#include <unordered_map>

#include "base/buffer.h"
#include "inspect/health.h"

namespace walsift {

// The stretches that an earlier run found sound, for as long as their files stay the same.
class HealthCache {
 public:
  // With an empty path it holds and keeps nothing. A damaged or outdated cache counts as empty, but a file
  // that is no cache at all is an Error.
  HealthCache(const Archive& archive, std::string path);

  const Stretch* find(const Lineage& lineage, Lsn begin, Lsn end);
  void keep(const Lineage& lineage, const Stretch& stretch);
  void save();

 private:
  std::optional<std::uint64_t> key(const Lineage& lineage, Lsn begin, Lsn end) const;
  void parse(Bytes bytes);

  const Archive& archive_;
  std::string path_;
  std::unordered_map<std::uint64_t, Stretch> old_;
  std::int64_t opened_;
  Buffer fresh_;
};

}  // namespace walsift
