#include "sink/columnar/json_fit.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/ascii.h"

namespace walsift {
namespace {

// Each handler returns false for what ClickHouse refuses.
class JsonJudge final : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool is_changed() const { return changed_; }

  bool null() override { return value(kOther, !in_array()); }
  bool boolean(bool /*value*/) override { return value(kBoolean); }
  bool number_integer(number_integer_t number) override {
    return value(number < -kExactInDouble ? kLongInteger : kInteger);
  }
  bool number_unsigned(number_unsigned_t number) override {
    return value(number > kExactInDouble ? kLongInteger : kInteger);
  }
  bool number_float(number_float_t number, const string_t& text) override {
    std::array<char, 32> shortest{};
    const auto printed = std::to_chars(shortest.begin(), shortest.end(), number, std::chars_format::fixed);
    const bool is_plain =
        printed.ec == std::errc{} && std::string_view(shortest.begin(), printed.ptr) == text;
    return text.find_first_of(".eE") != std::string::npos && value(kFloat, !is_plain);
  }
  bool string(string_t& text) override {
    const bool may_be_date = text.size() >= 8 && std::all_of(text.begin(), text.begin() + 4, is_digit) &&
                             !is_digit(text[4]) && is_digit(text[5]) && text.size() < 40;
    return value(kOther, may_be_date);
  }
  bool binary(binary_t& /*bytes*/) override { return false; }

  // An object within an array has paths of its own.
  bool start_object(std::size_t /*size*/) override {
    std::string prefix = in_array() ? std::to_string(++objects_) + '\0' : levels_.empty() ? "" : path_ + ".";
    levels_.push_back({std::move(prefix)});
    return levels_.size() <= kMaxDepth;
  }
  bool key(string_t& name) override {
    levels_.back().is_empty = false;
    path_ = levels_.back().prefix + name;
    changed_ |= name.find('.') != std::string::npos;
    return paths_.insert(path_).second;
  }
  bool end_object() override {
    changed_ |= levels_.back().is_empty && levels_.size() > 1;
    levels_.pop_back();
    return true;
  }
  bool start_array(std::size_t /*size*/) override {
    if (levels_.empty()) return false;
    levels_.push_back({.is_array = true});
    return levels_.size() <= kMaxDepth;
  }
  // The elements of an array, and of those within it, get one type if they can.
  bool end_array() override {
    const unsigned kinds = levels_.back().kinds;
    levels_.pop_back();
    levels_.back().kinds |= kinds;
    changed_ |= (kinds & kBoolean) != 0 && (kinds & (kInteger | kLongInteger | kFloat)) != 0;
    changed_ |= (kinds & kFloat) != 0 && (kinds & kLongInteger) != 0;
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t kMaxDepth = 100;
  static constexpr std::int64_t kExactInDouble = std::int64_t{1} << 53;
  static constexpr unsigned kOther = 0, kBoolean = 1, kInteger = 2, kLongInteger = 4, kFloat = 8;

  struct Level {
    std::string prefix;
    bool is_array = false, is_empty = true;
    unsigned kinds = 0;
  };

  bool in_array() const { return !levels_.empty() && levels_.back().is_array; }

  bool value(unsigned kind, bool changes = false) {
    if (levels_.empty()) return false;
    levels_.back().kinds |= kind;
    changed_ |= changes;
    return true;
  }

  std::vector<Level> levels_;
  std::unordered_set<std::string> paths_;
  std::string path_;
  std::size_t objects_ = 0;
  bool changed_ = false;
};

}  // namespace

JsonFit json_fit(std::string_view text) {
  JsonJudge judge;
  // The parser here would pass over a byte order mark.
  if (!trim(text).starts_with('{') || text.starts_with('\xEF') || !nlohmann::json::sax_parse(text, &judge))
    return JsonFit::kRefused;
  return judge.is_changed() ? JsonFit::kChanged : JsonFit::kExact;
}

}  // namespace walsift
