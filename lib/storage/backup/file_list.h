// A backup's list of files in JSON. It may have millions of entries, so they are never all held as JSON.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace walsift {

inline constexpr std::size_t kMaxListedFiles = 8'000'000;

// `list` is the key of a member of the outermost object, and `key` the entry's own, if that member has keys.
using ListEntryVisitor =
    std::function<void(const std::string& list, const std::string& key, const nlohmann::json& entry)>;

// Gives `take` each object or array that lies two levels down, and returns the rest. Throws an Error with no
// place if there are more than `limit` of those, or twice as many values in one, and else as nlohmann/json
// does.
nlohmann::json parse_file_list(std::string_view text, const ListEntryVisitor& take,
                               std::size_t limit = kMaxListedFiles);

}  // namespace walsift
