#include "inspect/common/paragraphs.h"

#include <fmt/core.h>

namespace walsift {
namespace {

constexpr std::size_t kIndent = 18, kWidth = 108;

std::size_t word_length(std::string_view text) {
  const std::size_t closing = text.starts_with('`') ? text.find('`', 1) : 0;
  return std::min(text.find(' ', closing == std::string_view::npos ? 0 : closing), text.size());
}

}  // namespace

void Paragraphs::heading(Color color, std::string_view lead, std::string_view rest) {
  text_ += palette_.paint(color, printable(lead));
  line(rest);
}

void Paragraphs::item(std::string_view label, std::string_view text) {
  if (text.empty()) return;
  text_ += palette_.paint(Color::kDim, fmt::format("  {:<{}}", printable(label), kIndent - 3));
  const std::string safe = printable(text);
  std::size_t column = kIndent - 1;
  for (std::string_view rest = safe; !rest.empty();) {
    const std::string_view word = rest.substr(0, word_length(rest));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (column >= kIndent && column + 1 + word.size() > kWidth) {
      column = kIndent - 1;
      text_.append(1, '\n').append(column, ' ');
    }
    text_.append(1, ' ').append(word);
    column += 1 + word.size();
  }
  text_ += '\n';
}

void Paragraphs::line(std::string_view text) { text_.append(printable(text)).append(1, '\n'); }

}  // namespace walsift
