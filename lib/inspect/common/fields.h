// The typed values that a record or a report holds, before they are printed.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "pg/ids.h"
#include "pg/record/packed.h"

namespace walsift {

// The name of a field. Wordings find fields by its hash, which for a literal is computed when compiling.
class FieldName {
 public:
  constexpr FieldName() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval FieldName(const char* literal) : FieldName(std::string_view(literal)) {}
  constexpr explicit FieldName(std::string_view text) : text_(text) {
    for (const char c : text) hash_ = (hash_ ^ static_cast<std::uint8_t>(c)) * 0x100000001B3;
  }

  std::string_view text() const { return text_; }
  bool operator==(const FieldName& other) const { return hash_ == other.hash_; }

 private:
  std::string_view text_;
  std::uint64_t hash_ = 0xCBF29CE484222325;
};

struct RecordField {
  struct Time {
    Timestamp value;
  };
  struct Blob {
    Bytes bytes;
  };
  // Unsigned integers of 2 or 4 bytes, left where they are.
  struct Numbers {
    const std::uint8_t* data;
    std::uint32_t count;
    std::uint32_t width;

    std::uint64_t operator[](std::size_t index) const {
      return width == 2 ? load<std::uint16_t>(data + 2 * index) : load<std::uint32_t>(data + 4 * index);
    }
  };
  struct List {};    // of nameless children
  struct Object {};  // of named children

  using Value = std::variant<std::uint64_t, std::int64_t, bool, double, Lsn, FullXid, Time, RelFile,
                             std::string_view, Blob, Numbers, List, Object>;

  FieldName name;
  Value value;
  std::size_t descendants = 0;  // which follow it
};

// Consecutive siblings, each followed by its descendants.
class Siblings {
 public:
  struct Iterator {
    const RecordField& operator*() const { return *at; }
    void operator++() { at += 1 + at->descendants; }
    bool operator==(const Iterator&) const = default;

    const RecordField* at;
  };

  explicit Siblings(std::span<const RecordField> fields) : fields_(fields) {}
  static Siblings children_of(const RecordField& parent) {
    return Siblings({&parent + 1, parent.descendants});
  }

  Iterator begin() const { return {fields_.data()}; }
  Iterator end() const { return {fields_.data() + fields_.size()}; }

  const RecordField* find(FieldName name) const { return find(name, begin(), end()); }
  // Faster if `name` is at or soon after `near`.
  const RecordField* find(FieldName name, Iterator near) const {
    const RecordField* const found = find(name, near, end());
    return found != nullptr ? found : find(name, begin(), near);
  }

 private:
  static const RecordField* find(FieldName name, Iterator at, Iterator end) {
    for (; at != end; ++at) {
      if ((*at).name == name) return at.at;
    }
    return nullptr;
  }

  std::span<const RecordField> fields_;
};

// What one record says, as a small tree that borrows the record's bytes. Made to be reused.
class Fields {
 public:
  void clear() { size_ = 0; }
  Siblings top() const { return Siblings({fields_.data(), size_}); }
  // Of an unsigned field at the top that the caller knows to be there.
  std::uint32_t number(FieldName name) const {
    return static_cast<std::uint32_t>(std::get<std::uint64_t>(top().find(name)->value));
  }

  template <class T>
  [[gnu::always_inline]] void add(FieldName name, T value) {
    if (size_ == capacity_) [[unlikely]] {
      grow();
    }
    std::construct_at(&fields_[size_++], name, stored(value));
  }

  // `fill` adds the children.
  template <class Fill>
  void add_list(FieldName name, Fill fill) {
    add_parent(name, RecordField::List{}, fill);
  }
  template <class Fill>
  void add_object(FieldName name, Fill fill) {
    add_parent(name, RecordField::Object{}, fill);
  }

  // A list with an object for each item, whose fields `fill(item)` adds.
  template <class Items, class Fill>
  void add_objects(FieldName name, const Items& items, Fill fill) {
    add_list(name, [&] {
      for (std::size_t i = 0; i < items.size(); ++i) add_object({}, [&] { fill(items[i]); });
    });
  }

  // A list with the name of each bit that is set, from the lowest.
  void add_flags(FieldName name, std::uint32_t bits, std::span<const std::string_view> bit_names) {
    add_list(name, [&] {
      for (std::size_t bit = 0; bit < bit_names.size(); ++bit) {
        if (bits >> bit & 1) add({}, bit_names[bit]);
      }
    });
  }

 private:
  template <class T>
  static auto stored(T value) {
    if constexpr (std::same_as<T, Xid> || std::same_as<T, Oid>) {
      return std::uint64_t{raw(value)};
    } else if constexpr (std::unsigned_integral<T> && !std::same_as<T, bool>) {
      return std::uint64_t{value};
    } else if constexpr (std::signed_integral<T>) {
      return std::int64_t{value};
    } else {
      return value;
    }
  }

  template <class T>
  static RecordField::Numbers stored(Packed<T> numbers) {
    static_assert(sizeof(T) == 2 || sizeof(T) == 4);
    return {numbers.begin().at, static_cast<std::uint32_t>(numbers.size()), sizeof(T)};
  }

  template <class Kind, class Fill>
  void add_parent(FieldName name, Kind kind, Fill& fill) {
    const std::size_t index = size_;
    add(name, kind);
    fill();
    fields_[index].descendants = size_ - index - 1;
  }

  [[gnu::noinline]] void grow() { fields_.resize(capacity_ = 2 * capacity_ + 16); }

  // Counted by hand, as the vector's own emplace_back costs a call for each field.
  std::vector<RecordField> fields_;
  std::size_t size_ = 0, capacity_ = 0;
};

}  // namespace walsift
