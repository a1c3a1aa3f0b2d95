// Timelines, and their history files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pg/ids.h"

namespace walsift {

// One path through the tree of timelines.
struct Lineage {
  struct Branch {
    Timeline timeline;
    Lsn begin;

    bool operator==(const Branch&) const = default;
  };
  std::vector<Branch> branches;  // oldest first; the first begins at 0/0

  // The files of one timeline alone, whatever its history.
  static Lineage only(Timeline timeline) { return {{{timeline, Lsn{}}}}; }

  Timeline tip() const { return branches.back().timeline; }
  std::size_t branch_at(Lsn lsn) const;
  Timeline timeline_at(Lsn lsn) const { return branches[branch_at(lsn)].timeline; }
  // Whether a server that stood at `lsn` on `timeline` had written nothing but this lineage's WAL.
  bool passes(Timeline timeline, Lsn lsn) const {
    return timeline_at(Lsn{lsn.value - 1}) == timeline || timeline_at(lsn) == timeline;
  }
  Lsn end_of_branch(std::size_t branch) const {
    return branch + 1 < branches.size() ? branches[branch + 1].begin : kMaxLsn;
  }
  // The first LSN at which the two differ; kMaxLsn if they are the same.
  Lsn fork_from(const Lineage& other) const;
  bool includes(Timeline timeline) const;
};

// A history file has a line for each ancestor: its number, the LSN at which it was left, and why.
struct History {
  Lineage lineage;
  std::string reason;  // of the last line
};

inline constexpr std::size_t kMaxHistorySize = std::size_t{4} << 20;

// Throws an Error with no place.
History parse_history(Timeline timeline, std::string_view text);

}  // namespace walsift
