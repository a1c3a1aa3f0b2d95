// The report of what wrote the WAL, as text and JSON.
#pragma once

#include <string_view>

#include "base/buffer.h"
#include "base/terminal.h"
#include "inspect/top/top.h"

namespace walsift {

// `by` is the word that --by takes.
void print_top_text(const TopReport& report, std::string_view by, const Palette& palette, Buffer& out);
void print_top_json(const TopReport& report, std::string_view by, Buffer& out);

}  // namespace walsift
