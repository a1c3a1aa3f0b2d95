// The file that spares a later check the segments that were sound.
#pragma once

#include <string>
#include <unordered_map>

#include "base/buffer.h"
#include "inspect/verify/health.h"

namespace walsift {

// The stretches that an earlier run found sound, for as long as their files stay the same. It holds
// only what is in them, never a verdict: faults and ends are read and judged anew in every run.
class HealthCache {
 public:
  // With an empty path it holds and keeps nothing. A damaged or outdated cache counts as empty, but a file
  // that is no cache at all is an Error.
  explicit HealthCache(std::string path);

  const UnbrokenRange* find(const Archive& archive, const Lineage& lineage, Lsn begin, Lsn end);
  void keep(const Archive& archive, const Lineage& lineage, const UnbrokenRange& stretch);
  void save();

 private:
  std::optional<std::uint64_t> key(const Archive& archive, const Lineage& lineage, Lsn begin, Lsn end) const;
  void parse(Bytes bytes);

  std::string path_;
  std::unordered_map<std::uint64_t, UnbrokenRange> old_;
  std::int64_t opened_;
  Buffer fresh_;
};

}  // namespace walsift
