// The terms that an RDMA operator may never have met, each explained in a sentence.
#pragma once

#include <string_view>
#include <vector>

namespace verbscope {

// The explanations of those terms that `text` uses.
std::vector<std::string_view> terms_in(std::string_view text);

}  // namespace verbscope
