// The reports on an archive, its timelines and a stuck server, as text and JSON.
#pragma once

#include <string>

#include "base/terminal.h"
#include "inspect/explain/explain.h"
#include "inspect/verify/timeline_tree.h"
#include "inspect/verify/verification.h"

namespace walsift {

std::string verify_text(const Verification& verification, Palette palette);
std::string verify_json(const Verification& verification);

std::string timelines_text(const TimelineTree& tree, Palette palette);
std::string timelines_json(const TimelineTree& tree);

std::string explain_text(const Explanation& explanation, Palette palette);
std::string explain_json(const Explanation& explanation);

}  // namespace walsift
