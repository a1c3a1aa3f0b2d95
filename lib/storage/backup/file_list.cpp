#include "storage/backup/file_list.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_depth.h"

namespace walsift {

nlohmann::json parse_file_list(std::string_view text, const ListEntryVisitor& take, std::size_t limit) {
  using Event = nlohmann::json::parse_event_t;
  std::string list, key;
  std::size_t outer_values = 0, inner_values = 0;
  const auto keeps = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (event == Event::key) {
      if (depth == 1) key.clear();
      if (depth <= 2) (depth == 1 ? list : key) = parsed.get_ref<const std::string&>();
      return true;
    }
    if (event != Event::object_end && event != Event::array_end) {
      if (depth <= 2 ? ++outer_values > limit : ++inner_values > 2 * limit)
        throw Error("it has more entries than any server has files");
      return true;
    }
    if (depth != 2) return true;
    take(list, key, parsed);
    inner_values = 0;
    return false;
  };
  return nlohmann::json::parse(shallow_json(text), keeps);
}

}  // namespace walsift
