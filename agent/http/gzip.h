// Gzip, as HTTP uses it.
#pragma once

#include <string>
#include <string_view>

namespace verbscope {

std::string gzip(std::string_view text);

// Whether an Accept-Encoding header allows gzip.
bool accepts_gzip(std::string_view header);

}  // namespace verbscope
