// Turns the parts of a manifest into JSON values and back, by their lists of members.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/json_number.h"
#include "sink/export/manifest_members.h"

namespace walsift::manifest_io {

using Json = nlohmann::json;

// In the order of Entry::Action, of Shape and of Refill.
inline constexpr std::array<std::string_view, 9> kKinds = {
    "batch", "create", "rename", "drop", "truncate", "alter", "copy", "mark_unknown", "rewind"};
inline constexpr std::array<std::string_view, 2> kShapes = {"single", "array"};
inline constexpr std::array<std::string_view, 3> kSpatials = {"no", "planar", "spherical"};
inline constexpr std::array<std::string_view, 4> kRefills = {"none", "begins", "continues", "ends"};

class Writer {
 public:
  template <class T>
  void operator()(const char* name, const T& value) {
    object_[name] = write(value);
  }
  template <class T>
  void unless_default(const char* name, const T& value) {
    if (value != T{}) (*this)(name, value);
  }
  // Many readers of JSON would round it.
  void as_text(const char* name, std::uint64_t value) { object_[name] = std::to_string(value); }

  static Json write(const std::string& text) { return text; }
  static Json write(Lsn lsn) { return lsn.text(); }
  static Json write(Oid oid) { return raw(oid); }
  static Json write(Scalar scalar) { return scalar_name(scalar); }
  static Json write(Shape shape) { return kShapes.at(static_cast<std::size_t>(shape)); }
  static Json write(ColumnType::Spatial kind) { return kSpatials.at(static_cast<std::size_t>(kind)); }
  static Json write(Refill refill) { return kRefills.at(static_cast<std::size_t>(refill)); }
  static Json write(Mode mode) { return kModeNames.at(static_cast<std::size_t>(mode)); }
  static Json write(const Entry::Action& action) { return kKinds.at(action.index()); }
  template <class T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }
  template <class T>
  static Json write(const std::vector<T>& values) {
    Json array = Json::array();
    for (const T& value : values) array.push_back(write(value));
    return array;
  }
  template <class T>
  static Json write(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else {
      Writer writer;
      members(writer, const_cast<T&>(value));
      return std::move(writer.object_);
    }
  }

 private:
  Json object_ = Json::object();
};

template <std::size_t Size>
std::size_t index_in(const std::array<std::string_view, Size>& names, const Json& json) {
  const auto* const found = std::ranges::find(names, json.get<std::string>());
  require(found != names.end(), json.get<std::string>());
  return static_cast<std::size_t>(found - names.begin());
}

class Reader {
 public:
  explicit Reader(const Json& object) : object_(object) {}

  template <class T>
  void operator()(const char* name, T& value) {
    read(object_.at(name), value);
  }
  template <class T>
  void unless_default(const char* name, T& value) {
    if (object_.contains(name)) (*this)(name, value);
  }
  void as_text(const char* name, std::uint64_t& value) {
    const auto text = object_.at(name).get<std::string>();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc{} && *end == '\0', name);
  }

  static void read(const Json& json, std::string& text) { json.get_to(text); }
  static void read(const Json& json, bool& flag) { json.get_to(flag); }
  static void read(const Json& json, Oid& oid) { oid = whole_number<Oid>(json); }
  static void read(const Json& json, Lsn& lsn) { lsn = parsed(json, parse_lsn); }
  static void read(const Json& json, Scalar& scalar) { scalar = parsed(json, parse_scalar); }
  static void read(const Json& json, Shape& shape) { shape = static_cast<Shape>(index_in(kShapes, json)); }
  static void read(const Json& json, ColumnType::Spatial& kind) {
    kind = static_cast<ColumnType::Spatial>(index_in(kSpatials, json));
  }
  static void read(const Json& json, Refill& refill) {
    refill = static_cast<Refill>(index_in(kRefills, json));
  }
  static void read(const Json& json, Mode& mode) { mode = static_cast<Mode>(index_in(kModeNames, json)); }
  static void read(const Json& json, Entry::Action& action) {
    const std::array<Entry::Action, kKinds.size()> actions = {BatchFile{}, CreateStep{},   RenameStep{},
                                                              DropStep{},  TruncateStep{}, AlterStep{},
                                                              CopyStep{},  MarkStep{},     RewindStep{}};
    action = actions[index_in(kKinds, json)];
  }
  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) read(json, value.emplace());
  }
  template <class T>
  static void read(const Json& json, std::vector<T>& values) {
    for (const Json& element : json.get_ref<const Json::array_t&>()) read(element, values.emplace_back());
  }
  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      value = whole_number<T>(json);
    } else {
      Reader reader(json);
      members(reader, value);
      validate(value);
      if constexpr (std::is_same_v<T, Entry>) {
        std::visit([](const auto& action) { validate(action); }, value.action);
      }
    }
  }

 private:
  template <class T>
  static T parsed(const Json& json, std::optional<T> (*parse)(std::string_view)) {
    const std::optional<T> value = parse(json.get<std::string>());
    require(value.has_value(), json.get<std::string>());
    return *value;
  }

  const Json& object_;
};

}  // namespace walsift::manifest_io
