#include "storage/archive/lineage.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"

namespace walsift {
namespace {

constexpr std::string_view kBlanks = " \t\r";

std::string_view take_until(std::string_view& text, std::string_view separators) {
  const std::string_view part = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

[[noreturn]] void refuse(std::string cause) {
  throw Error(std::move(cause), "Copy the file again from the pg_wal folder of a server on that timeline.");
}

}  // namespace

std::size_t Lineage::branch_at(Lsn lsn) const {
  std::size_t branch = branches.size() - 1;
  while (branch > 0 && branches[branch].begin > lsn) --branch;
  return branch;
}

Lsn Lineage::fork_from(const Lineage& other) const {
  Lsn fork = kMaxLsn;
  for (const Lineage* lineage : {this, &other}) {
    for (const Branch& branch : lineage->branches) {
      if (timeline_at(branch.begin) != other.timeline_at(branch.begin)) fork = std::min(fork, branch.begin);
    }
  }
  return fork;
}

bool Lineage::includes(Timeline timeline) const {
  return std::ranges::find(branches, timeline, &Branch::timeline) != branches.end();
}

History parse_history(Timeline timeline, std::string_view text) {
  text = without_byte_order_mark(text);
  History history;
  auto& branches = history.lineage.branches;
  Lsn begin;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = trim(take_until(text, "\n"));
    if (line.empty() || line.front() == '#') continue;
    const std::string_view digits = take_until(line, kBlanks);
    line = trim(line);
    const auto end = parse_lsn(take_until(line, kBlanks));
    Timeline parent = 0;
    const char* const digits_end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), digits_end, parent).ptr != digits_end || parent == 0 || !end) {
      refuse(fmt::format("line {} is not a timeline's number followed by an LSN", number));
    }
    if (parent >= timeline || (!branches.empty() && parent <= branches.back().timeline)) {
      refuse(fmt::format("line {} names timeline {} out of order", number, parent));
    }
    // A recovery can stop before the timeline that it aimed for begins, which leaves that one no WAL here.
    branches.push_back({parent, begin});
    for (Lineage::Branch& branch : branches) branch.begin = std::min(branch.begin, *end);
    begin = *end;
    history.reason = trim(line);
  }
  if (branches.empty()) refuse("the history file names no parent timeline");
  branches.push_back({timeline, begin});
  return history;
}

}  // namespace walsift
