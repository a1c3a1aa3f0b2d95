#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "catalog/source/snapshot.h"

// tools/fuzz starts each fuzzer in a folder that holds the catalog.json of make_seeds.py.
namespace walsift::fuzz {

// Each fuzzer defines this. `mode` is the input's first byte. It may throw an Error, and nothing else.
void run(std::uint8_t mode, Bytes input);

// Goes on after an Error.
template <class Work>
void attempt(Work work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

void require(bool condition, const char* what);

inline constexpr const char* kSnapshotPath = "catalog.json";
const Snapshot& snapshot();

// Makes `content` the only file of a folder, and returns the folder.
std::string folder_with(const std::string& name, Bytes content);

// A folder with the segment that starts with `pages`, named as its header says. Random bytes would never
// pass a checksum, so `mend` makes those of the records right.
std::string folder_with_segment(Bytes pages, bool mend);

}  // namespace walsift::fuzz
