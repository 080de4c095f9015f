// What the writers of JSON share.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "agent/render/json.h"
#include "base/text.h"

namespace verbscope::json_parts {

using Json = nlohmann::ordered_json;

inline void put(Json& object, std::string_view key, Count count) {
  if (count) object[std::string(key)] = *count;
}

inline void put_text(Json& object, std::string_view key, std::string_view text) {
  if (!text.empty()) object[std::string(key)] = text;
}

template <class Items, class Convert>
Json list_of(const Items& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

inline std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

// A member of the outermost object. Only one of its items at a time exists as a JSON tree.
template <class Items, class Convert>
void write_list(const WriteText& write, std::string_view key, const Items& items, Convert convert) {
  write(fmt::format(",\n  \"{}\": [", key));
  for (const auto& item : items) {
    std::string indented = &item == items.data() ? "" : ",";
    const std::string text = text_of(convert(item));
    for (const std::string_view line : split(text, '\n')) indented.append("\n    ").append(line);
    write(indented);
  }
  write(items.empty() ? "]" : "\n  ]");
}

void put_fix(Json& json, const Fix& fix);
Json gap_json(const Gap& gap);
Json peak_json(const JobPeak& peak);
Json ends_json(const LikeEnds& ends);

}  // namespace verbscope::json_parts
