// The text of values that refer to other objects: the reg* types, and aclitem.

#include <algorithm>
#include <array>

#include "base/digits.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

constexpr Oid kRegOperType{2203};
constexpr Oid kRegOperatorType{2204};

// By the number of their bit.
constexpr std::string_view kPrivilegeLetters = "arwdDxtXUCTcsAm";

void append_role(const Type& type, Oid role, const DatumStyle& style, Buffer& out) {
  if (style.form == DatumStyle::Form::kLasting) return append_integer(out, raw(role));
  const auto found = type.labels.find(role);
  if (found == type.labels.end()) {
    throw UnprintableValue("it refers to a role that the snapshot or backup does not have",
                           "Use one that was taken while the role existed.");
  }
  const std::string& name = found->second;
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (std::ranges::all_of(name, is_plain)) return out.append(name);
  out.append('"');
  for (const char c : name) out.append(c == '"' ? "\"\"" : std::string_view(&c, 1));
  out.append('"');
}

}  // namespace

void print_reference(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  using enum DatumStyle::Form;
  const auto object = whole<Oid>(type, datum);
  if (style.form == kShown && object == Oid{})
    return out.append(type.base_oid == kRegOperType || type.base_oid == kRegOperatorType ? '0' : '-');
  const bool goes_by_name =
      style.form == kShown || (style.form == kScript && style.exists && style.exists(object));
  std::optional<std::string> name;
  if (goes_by_name && type.objects) name = type.objects->name(type.base_oid, object, style.form == kScript);
  if (name) return out.append(*name);
  if (object != Oid{} && style.gave_oid) style.gave_oid();
  append_integer(out, raw(object));
}

// | grantee, 0 for PUBLIC | grantor | privileges | which of them may be passed on |
// The last two have 16 bits each, and from 16 on 32.
void print_acl_item(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  using Narrow = std::array<std::uint16_t, 2>;
  using Wide = std::array<std::uint32_t, 2>;
  ByteCursor in(datum);
  const auto [grantee, grantor] = in.read<std::array<Oid, 2>>("aclitem");
  Wide bits{};
  if (type.storage.length == 16) {
    bits = whole<Wide>(type, in.rest());
  } else {
    std::ranges::copy(whole<Narrow>(type, in.rest()), bits.begin());
  }
  if (bits[0] >> kPrivilegeLetters.size() != 0)
    throw UnprintableValue("it has a privilege that is not known", "The text format shows its bytes in hex.");
  if (grantee != Oid{}) append_role(type, grantee, style, out);
  out.append('=');
  for (std::size_t i = 0; i < kPrivilegeLetters.size(); ++i) {
    if ((bits[0] >> i & 1) != 0) out.append(kPrivilegeLetters[i]);
    if ((bits[1] >> i & 1) != 0) out.append('*');
  }
  out.append('/');
  append_role(type, grantor, style, out);
}

}  // namespace walsift
