// What a salvage cannot vouch for. Where a reader of a backup is given a Losses, it notes damage there and
// goes on; where it has none, it throws a DamageError.
#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "pg/ids.h"
#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

// A fault of a backup or its WAL that a salvage can go round.
class DamageError : public Error {
 public:
  using Error::Error;
  explicit DamageError(const Error& error) : Error(error), is_absence_(tells_of_absence(error)) {}

  // Whether a file is gone, as when its backup has expired, and nothing wrong was read.
  static bool tells_of_absence(const Error& error) {
    const auto* const damage = dynamic_cast<const DamageError*>(&error);
    return damage != nullptr ? damage->is_absence_ : dynamic_cast<const MissingFileError*>(&error) != nullptr;
  }

 private:
  bool is_absence_ = false;
};

// Runs `read`, and returns its error if that says something about the files.
std::optional<DamageError> damage_from(auto&& read) {
  try {
    read();
    return std::nullopt;
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    return DamageError(error);
  }
}

// Block numbers or xids, in a bit each.
class NumberSet {
 public:
  void add(std::uint32_t number) { chunks_[number / kChunk].set(number % kChunk); }
  // As "3, 7-9". Beyond `most` ranges the closest are joined, so the text may cover more numbers, never
  // fewer.
  std::string text(std::size_t most) const;
  std::uint64_t size() const;

 private:
  static constexpr std::uint32_t kChunk = 4096;

  void for_each_range(std::uint64_t joined_gap,
                      const std::function<void(std::uint64_t, std::uint64_t)>& visit) const;

  std::map<std::uint32_t, std::bitset<kChunk>> chunks_;
};

// Any thread may add to it. The list does not depend on the order in which they do.
class Losses {
 public:
  // What no page or transaction names.
  void add(std::string loss);
  // The WAL could not be followed beyond `lsn`. The first cause is kept, unless more WAL is found.
  void set_wal_end(Lsn lsn, std::string cause);
  void add_file(const RelFile& file, std::string cause);
  void add_block(const RelFile& file, std::uint32_t block, const std::string& cause);
  void add_transaction(Xid xid, const std::string& cause);

  // A line for each. `name_of` says whose file it is, and may return nothing.
  std::vector<std::string> lines(const std::function<std::string(const RelFile&)>& name_of) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> general_;
  std::optional<std::pair<Lsn, std::string>> wal_end_;
  std::map<std::pair<RelFile, std::string>, NumberSet> blocks_;  // no blocks stands for the file
  std::map<std::string, NumberSet> transactions_;
};

}  // namespace walsift
