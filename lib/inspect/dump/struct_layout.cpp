#include "inspect/dump/struct_layout.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "base/ascii.h"

namespace walsift {
namespace {

struct MemberType {
  std::string_view name;
  std::size_t size;
  std::size_t alignment;
  void (*add)(const std::uint8_t* from, FieldName name, Fields& out);
};

template <class T>
constexpr MemberType plain(std::string_view type_name) {
  return {type_name, sizeof(T), alignof(T),
          [](const std::uint8_t* from, FieldName name, Fields& out) { out.add(name, load<T>(from)); }};
}

constexpr auto kTypes = std::to_array<MemberType>({
    plain<std::uint8_t>("u8"),
    plain<std::uint16_t>("u16"),
    plain<std::uint32_t>("u32"),
    plain<std::uint64_t>("u64"),
    plain<std::int8_t>("i8"),
    plain<std::int32_t>("i32"),
    plain<std::int64_t>("i64"),
    plain<double>("f64"),
    plain<Lsn>("lsn"),
    plain<FullXid>("fullxid"),
    plain<RecordField::Time>("time"),
    plain<RelFile>("file"),
    {"bool", 1, 1, [](const std::uint8_t* from, FieldName name, Fields& out) { out.add(name, *from != 0); }},
    {"blockid", 4, 2,
     [](const std::uint8_t* from, FieldName name, Fields& out) { out.add(name, load_block_id(from)); }},
    {"bits8", 1, 1, nullptr},
    {"bits16", 2, 2, nullptr},
});

// Removes the text up to the first `separator`, and the separator.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace

StructLayout::StructLayout(std::string_view declaration) {
  while (!declaration.empty()) {
    std::string_view member = trim(take_until(declaration, ','));
    const std::string_view type_name = take_until(member, ' ');
    declare(type_name, member);
  }
}

void StructLayout::declare(std::string_view type_name, std::string_view names) {
  const auto* const type = std::ranges::find(kTypes, type_name, &MemberType::name);
  if (type == kTypes.end()) throw std::logic_error("unknown member type " + std::string(type_name));
  const std::size_t offset = align_up(size_, type->alignment);
  size_ = offset + type->size;
  for (unsigned bit = 0; !names.empty(); ++bit) {
    const std::string_view name = take_until(names, '/');
    if (name != "_") members_.push_back({FieldName(name), offset + bit / 8, type->add, bit % 8});
  }
}

void StructLayout::read(ByteCursor& in, Fields& out) const {
  const std::uint8_t* const start = in.take(size_, "the record's fixed part").data();
  for (const Member& member : members_) {
    if (member.add != nullptr) {
      member.add(start + member.offset, member.name, out);
    } else {
      out.add(member.name, (start[member.offset] >> member.bit & 1) != 0);
    }
  }
}

}  // namespace walsift
