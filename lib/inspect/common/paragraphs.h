// The layout of reports for people.
#pragma once

#include <string>
#include <string_view>

#include "base/terminal.h"

namespace walsift {

// Text for people: headings, and under them labelled paragraphs that wrap. What it is given is made
// printable.
class Paragraphs {
 public:
  explicit Paragraphs(Palette palette) : palette_(palette) {}

  void heading(Color color, std::string_view lead, std::string_view rest);
  // Skipped if `text` is empty. A `command` in backquotes is never split.
  void item(std::string_view label, std::string_view text);
  void line(std::string_view text);
  void gap() { text_ += '\n'; }

  const std::string& text() const { return text_; }

 private:
  Palette palette_;
  std::string text_;
};

}  // namespace walsift
