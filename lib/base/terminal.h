// Text that is safe to show on a terminal, and its colours.
#pragma once

#include <string>
#include <string_view>

#include "base/buffer.h"

namespace walsift {

// Makes names and values safe to show. Control characters, characters that reorder a line, and bytes that
// are not UTF-8 become \n, \r, \t, \xHH or \uHHHH.
void append_printable(Buffer& out, std::string_view text);
std::string printable(std::string_view text);

enum class Stream : int { kOutput = 1, kError = 2 };

bool is_terminal(Stream stream);

enum class Color : std::uint8_t { kBold, kDim, kRed, kGreen, kYellow, kBlue, kCyan };

// Colours text, or passes it through. It escapes nothing.
class Palette {
 public:
  Palette() = default;
  // Colours if the stream is a terminal, unless NO_COLOR is set or TERM is `dumb`.
  explicit Palette(Stream stream);

  std::string_view begin(Color color) const;
  std::string_view end() const { return enabled_ ? "\x1b[0m" : ""; }

  void append(Buffer& out, Color color, std::string_view text) const;
  std::string paint(Color color, std::string_view text) const;

 private:
  bool enabled_ = false;
};

}  // namespace walsift
