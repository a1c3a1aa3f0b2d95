#include "rows/resume_state.h"

#include <fmt/core.h>

#include <charconv>

#include "base/ascii.h"
#include "base/error.h"
#include "catalog/snapshot.h"

// One line of numbers, then the catalog as a snapshot, if there is one:
//   walsift-resume VERSION HORIZON NEAR_XID TOAST_SINCE EMPTY_TABLE...

namespace walsift {
namespace {

constexpr std::string_view kMagic = "walsift-resume";
constexpr std::uint64_t kVersion = 1;
constexpr const char* kOrigin = "the export's saved state";

[[noreturn]] void throw_unreadable() {
  throw Error(fmt::format("{} is damaged, or from a later walsift", kOrigin),
              "Use the walsift that wrote it, restore the folder from a copy, or export into a new folder.");
}

std::uint64_t read_number(std::string_view& text) {
  std::uint64_t number = 0;
  if (!consume(text, " ")) throw_unreadable();
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) throw_unreadable();
  text = {end, text.end()};
  return number;
}

}  // namespace

std::string encode_resume_state(const ResumeFacts& facts, const Catalog* catalog) {
  std::string text = fmt::format("{} {} {} {} {}", kMagic, kVersion, raw(facts.horizon), raw(facts.near_xid),
                                 facts.toast_since.value);
  for (const Oid table : facts.empty_tables) text += fmt::format(" {}", raw(table));
  text += '\n';
  return catalog == nullptr ? text : text + snapshot_to_json(*catalog, {});
}

ResumeState decode_resume_state(std::string_view text) {
  if (!consume(text, kMagic) || read_number(text) != kVersion) throw_unreadable();
  ResumeState state;
  state.facts.horizon = FullXid{read_number(text)};
  state.facts.near_xid = FullXid{read_number(text)};
  state.facts.toast_since = Lsn{read_number(text)};
  while (text.starts_with(' ')) state.facts.empty_tables.insert(static_cast<Oid>(read_number(text)));
  if (!trim(text).empty()) state.catalog = snapshot_from_json(text, kOrigin).catalog;
  return state;
}

}  // namespace walsift
