// The text of inet, cidr, macaddr and macaddr8.

#include <arpa/inet.h>

#include <charconv>

#include "base/digits.h"
#include "pg/types/printers.h"

namespace walsift {

// | family: 2 for IPv4, 3 for IPv6 | bits in the mask | address |
void print_network_address(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  const auto family = in.read<std::uint8_t>("address family");
  const auto bits = in.read<std::uint8_t>("network mask");
  const std::size_t size = family == 2 ? 4 : 16;
  if (family < 2 || family > 3 || in.remaining() != size || bits > 8 * size) throw_malformed(type.name);
  char* const to = out.prepare_text(INET6_ADDRSTRLEN);
  ::inet_ntop(family == 2 ? AF_INET : AF_INET6, in.rest().data(), to, INET6_ADDRSTRLEN);
  out.advance(std::strlen(to));
  if (type.kind == TypeKind::kCidr || bits != 8 * size) {
    out.append('/');
    append_integer(out, bits);
  }
}

std::optional<std::string> parse_network_address(std::string_view text) {
  const std::string address(text.substr(0, text.find('/')));
  const bool short_form = address.find(':') == std::string::npos;
  const std::uint8_t width = short_form ? 32 : 128;
  std::uint8_t bits = width;
  if (address.size() < text.size()) {
    const auto [end, error] = std::from_chars(text.begin() + address.size() + 1, text.end(), bits);
    if (error != std::errc{} || end != text.end() || bits > width) return std::nullopt;
  }
  std::string datum = {short_form ? '\2' : '\3', static_cast<char>(bits)};
  datum.resize(2 + width / 8U);
  if (::inet_pton(short_form ? AF_INET : AF_INET6, address.c_str(), &datum[2]) != 1) return std::nullopt;
  return datum;
}

void print_mac_address(const Type& type, Bytes datum, Buffer& out) {
  if (datum.size() != 6) require_size(type, datum, 8);
  for (std::size_t i = 0; i < datum.size(); ++i) {
    if (i > 0) out.append(':');
    append_hex(out, datum.subspan(i, 1));
  }
}

}  // namespace walsift
