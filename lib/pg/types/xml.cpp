// xml is stored as it was typed, but printed with its declaration rewritten: without the encoding, and not
// at all if it says nothing else that matters.

#include <fmt/core.h>

#include "base/ascii.h"
#include "pg/types/encoding.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

struct Declaration {
  std::string_view version = "1.0";
  std::optional<std::string_view> standalone;
};

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// Takes ` NAME = "VALUE"` if it is next.
std::optional<std::string_view> take_attribute(std::string_view& text, std::string_view name) {
  std::string_view rest = text;
  for (const std::string_view token : {name, std::string_view("=")}) {
    skip_spaces(rest);
    if (!consume(rest, token)) return std::nullopt;
  }
  skip_spaces(rest);
  const std::size_t end =
      rest.find_first_of("\"'") == 0 ? rest.find(rest.front(), 1) : std::string_view::npos;
  if (end == std::string_view::npos) return std::nullopt;
  text = rest.substr(end + 1);
  return rest.substr(1, end - 1);
}

Declaration take_declaration(std::string_view& text) {
  std::string_view rest = text;
  if (!consume(rest, "<?xml") || rest.empty() || !is_space(rest.front())) return {};
  const std::optional<std::string_view> version = take_attribute(rest, "version");
  take_attribute(rest, "encoding");
  const std::optional<std::string_view> standalone = take_attribute(rest, "standalone");
  skip_spaces(rest);
  if (!version || !consume(rest, "?>")) return {};
  text = rest;
  return {*version, standalone};
}

}  // namespace

void print_xml(const Type& type, Bytes datum, Buffer& out) {
  Buffer scratch;
  std::string_view text = as_utf8(type, as_text(datum), scratch);
  const auto [version, standalone] = take_declaration(text);
  if (standalone) {
    out.append(fmt::format(R"(<?xml version="{}" standalone="{}"?>)", version, *standalone));
  } else if (version != "1.0") {
    out.append(fmt::format(R"(<?xml version="{}"?>)", version));
  } else {
    consume(text, "\n");
  }
  out.append(text);
}

}  // namespace walsift
