#include "pg/types/jsonb.h"

#include <algorithm>
#include <vector>

#include "base/json_text.h"
#include "base/plain_json.h"
#include "pg/types/array.h"
#include "pg/types/encoding.h"
#include "pg/types/numeric.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

using namespace jsonb_layout;
using Kind = Jsonb::Kind;

// Steps through a container's entries.
class Entries {
 public:
  Entries(Bytes entries, Bytes data) : entries_(entries), data_(data) {}

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size() / 4; }

  void skip(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) advance();
  }

  Jsonb next() {
    std::size_t start = offset_;
    const auto kind = static_cast<Kind>(advance() >> kKindShift & 7);
    if (kind == Kind::kNumber || kind == Kind::kContainer) start = align_up(start, 4);
    if (start > offset_ || kind > Kind::kContainer) throw_malformed("jsonb");
    const Bytes bytes = data_.subspan(start, offset_ - start);
    return {kind, kind == Kind::kNumber ? inner_payload({.length = -1}, first_varlena(bytes)) : bytes};
  }

 private:
  std::uint32_t advance() {
    const auto entry = load<std::uint32_t>(entries_.data());
    const std::size_t end = (entry & kSizeMask) + ((entry & kIsOffset) != 0 ? 0 : offset_);
    if (end < offset_ || end > data_.size()) throw_malformed("jsonb");
    entries_ = entries_.subspan(4);
    offset_ = end;
    return entry;
  }

  Bytes entries_, data_;
  std::size_t offset_ = 0;
};

struct Container {
  explicit Container(Bytes bytes) {
    ByteCursor in(bytes);
    const auto header = in.read<std::uint32_t>("jsonb header");
    const std::size_t count = header & kSizeMask;
    is_object = (header & kObject) != 0;
    if (is_object == ((header & kArray) != 0)) throw_malformed("jsonb");
    const Bytes entries = in.take(count * (is_object ? 8 : 4), "jsonb entries");
    keys = values = Entries(entries, in.rest());
    if (is_object) values.skip(count);
  }

  bool is_object = false;
  Entries keys{{}, {}}, values{{}, {}};
};

// Keeps the open containers on the heap, as jsonb can be nested deeper than a thread's stack allows.
// With `InString`, the text is escaped for a place within a JSON string.
template <bool InString>
class JsonbPrinter {
 public:
  JsonbPrinter(const Type& type, Buffer& out) : type_(type), out_(out) {}

  void print(const Jsonb& value) {
    if (value.kind == Kind::kContainer) {
      print_container(Container(value.bytes));
    } else {
      print_scalar(value, "");
    }
  }

 private:
  // It follows each value, and is taken back after the last.
  static constexpr std::string_view kComma = ", ";

  [[gnu::flatten]] void print_container(Container current) {
    out_.append(current.is_object ? '{' : '[');
    while (true) {
      while (current.values.empty()) {
        if (out_.text().back() == kComma.back()) out_.truncate(out_.size() - kComma.size());
        out_.append(current.is_object ? '}' : ']');
        if (outer_.empty()) return;
        out_.append(kComma);
        current = outer_.back();
        outer_.pop_back();
      }
      if (current.is_object) print_key(current.keys.next());
      const Jsonb value = current.values.next();
      if (value.kind == Kind::kContainer) {
        outer_.push_back(std::exchange(current, Container(value.bytes)));
        out_.append(current.is_object ? '{' : '[');
      } else {
        print_scalar(value, kComma);
      }
    }
  }

  void print_scalar(const Jsonb& value, std::string_view ending) {
    switch (value.kind) {
      case Kind::kString: return print_string(value.bytes, ending);
      case Kind::kNumber: Numeric(value.bytes).append_text(out_); break;
      case Kind::kFalse: out_.append("false"); break;
      case Kind::kTrue: out_.append("true"); break;
      default: out_.append("null");
    }
    out_.append(ending);
  }

  void print_string(Bytes stored, std::string_view ending) {
    constexpr std::string_view kQuote = InString ? R"(\")" : R"(")";
    const std::size_t quoted = stored.size() + 2 * kQuote.size();
    char* const start = out_.prepare_text(quoted + ending.size());
    if (!copy_plain_json(stored, start + kQuote.size())) {
      print_any_string(stored);
      return out_.append(ending);
    }
    kQuote.copy(start, kQuote.size());
    kQuote.copy(start + quoted - kQuote.size(), kQuote.size());
    ending.copy(start + quoted, ending.size());
    out_.advance(quoted + ending.size());
  }

  [[gnu::noinline]] void print_any_string(Bytes stored) {
    const std::size_t start = out_.size();
    append_json_string(out_, as_utf8(type_, as_text(stored), scratch_), C1Controls::kKept);
    if (!InString) return;
    scratch_.clear();
    append_json_string(scratch_, out_.text().substr(start));
    out_.truncate(start);
    out_.append(scratch_.bytes().subspan(1, scratch_.size() - 2));
  }

  void print_key(const Jsonb& key) {
    if (key.kind != Kind::kString) throw_malformed("jsonb");
    print_string(key.bytes, ": ");
  }

  const Type& type_;
  Buffer& out_;
  Buffer scratch_;
  std::vector<Container> outer_;
};

bool scalars_equal(const Jsonb& a, const Jsonb& b) {
  if (a.kind == Kind::kNumber) return std::is_eq(Numeric(a.bytes).compare(Numeric(b.bytes)));
  return as_text(a.bytes) == as_text(b.bytes);
}

}  // namespace

Jsonb jsonb_root(Bytes datum) {
  if ((read_at<std::uint32_t>(datum, 0, "jsonb header") & kLoneScalar) == 0) return {Kind::kContainer, datum};
  Container wrapper(datum);
  if (wrapper.values.size() != 1) throw_malformed("jsonb");
  return wrapper.values.next();
}

Bytes jsonb_datum(const Jsonb& value, Arena& arena) {
  if (value.kind == Kind::kContainer) return value.bytes;
  const auto size = static_cast<std::uint32_t>(value.bytes.size() + (value.kind == Kind::kNumber ? 4 : 0));
  const std::array words = {kLoneScalar | kArray | 1,
                            static_cast<std::uint32_t>(value.kind) << kKindShift | size,
                            size << 2};  // the last is a number's own header
  const std::span datum(arena.allocate(8 + size), 8 + size);
  std::memcpy(datum.data(), words.data(), datum.size() - value.bytes.size());
  std::ranges::copy(value.bytes, datum.last(value.bytes.size()).begin());
  return datum;
}

bool is_jsonb_object(const Jsonb& value) {
  return value.kind == Kind::kContainer &&
         (read_at<std::uint32_t>(value.bytes, 0, "jsonb header") & kObject) != 0;
}

std::optional<Jsonb> jsonb_member(const Jsonb& value, std::string_view key) {
  if (!is_jsonb_object(value)) return std::nullopt;
  for (Container object(value.bytes); !object.values.empty(); object.values.skip(1)) {
    if (as_text(object.keys.next().bytes) == key) return object.values.next();
  }
  return std::nullopt;
}

std::optional<Jsonb> jsonb_element(const Jsonb& value, std::int64_t index) {
  if (value.kind != Kind::kContainer || is_jsonb_object(value)) return std::nullopt;
  Entries elements = Container(value.bytes).values;
  const auto size = static_cast<std::int64_t>(elements.size());
  if (index < -size || index >= size) return std::nullopt;
  elements.skip(static_cast<std::size_t>(index < 0 ? size + index : index));
  return elements.next();
}

// Keys are stored sorted and without duplicates, so equal objects have equal entries.
bool jsonb_equal(const Jsonb& a, const Jsonb& b) {
  if (a.kind != b.kind) return false;
  if (a.kind != Kind::kContainer) return scalars_equal(a, b);
  std::vector<std::pair<Bytes, Bytes>> pending = {{a.bytes, b.bytes}};
  while (!pending.empty()) {
    Container left(pending.back().first);
    Container right(pending.back().second);
    pending.pop_back();
    if (left.is_object != right.is_object || left.values.size() != right.values.size()) return false;
    while (!left.keys.empty()) {
      const Jsonb x = left.keys.next();
      const Jsonb y = right.keys.next();
      if (x.kind != y.kind || (x.kind != Kind::kContainer && !scalars_equal(x, y))) return false;
      if (x.kind == Kind::kContainer) pending.emplace_back(x.bytes, y.bytes);
    }
  }
  return true;
}

void append_jsonb_text(const Type& type, const Jsonb& value, Buffer& out) {
  JsonbPrinter<false>(type, out).print(value);
}

void append_quoted_jsonb_text(const Type& type, const Jsonb& value, Buffer& out) {
  out.append('"');
  JsonbPrinter<true>(type, out).print(value);
  out.append('"');
}

}  // namespace walsift
