#include "catalog/source/snapshot_head.h"

#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>

namespace walsift {
namespace {

// Each method returns whether to parse on.
class HeadFinder final : public nlohmann::json::json_sax_t {
 public:
  std::optional<SnapshotHead> head() const {
    if (!system_id_ || !timeline_ || !latest_) return std::nullopt;
    return SnapshotHead{*system_id_, *timeline_, *latest_};
  }

  bool start_object(std::size_t /*size*/) override { return ++depth_ < kMaxDepth; }
  bool end_object() override { return --depth_ > 0; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool key(std::string& name) override {
    (depth_ == 1 ? outer_key_ : inner_key_) = name;
    return true;
  }

  bool string(std::string& text) override {
    if (is_in_moment("latest")) latest_ = parse_lsn(text);
    if (depth_ == 1 && outer_key_ == "system_id") {
      std::uint64_t id = 0;
      if (std::from_chars(text.data(), text.data() + text.size(), id).ec == std::errc{}) system_id_ = id;
    }
    return !head();
  }
  bool number_unsigned(std::uint64_t number) override {
    if (is_in_moment("timeline") && number <= UINT32_MAX) timeline_ = static_cast<Timeline>(number);
    return !head();
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kMaxDepth = 16;

  bool is_in_moment(std::string_view name) const {
    return depth_ == 2 && outer_key_ == "moment" && inner_key_ == name;
  }

  int depth_ = 0;
  std::string outer_key_, inner_key_;
  std::optional<std::uint64_t> system_id_;
  std::optional<Timeline> timeline_;
  std::optional<Lsn> latest_;
};

}  // namespace

std::optional<SnapshotHead> read_snapshot_head(const std::string& path) {
  std::ifstream file(path);
  HeadFinder finder;
  nlohmann::json::sax_parse(file, &finder);
  return finder.head();
}

}  // namespace walsift
