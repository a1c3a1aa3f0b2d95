// Times as people type them; docs/commands.md lists the forms.
#pragma once

#include <optional>
#include <string>

#include "pg/ids.h"

namespace walsift {

struct TypedTime {
  Timestamp instant = 0;
  bool is_relative = false;  // it would be another one in a later run
};

// Throws a UsageError for what is no time, or could be more than one instant. Its cause goes on from the
// option's name.
TypedTime parse_typed_time(const std::string& text);
// Also one that is ambiguous.
bool looks_like_time(const std::string& text);

// "since 2026-03-01 08:30:00.000000 UTC, until ..." on standard error, for the times that there are.
void print_times_meant(std::optional<Timestamp> since, std::optional<Timestamp> until);

}  // namespace walsift
