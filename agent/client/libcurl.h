// libcurl, loaded on first use. With what it needs, it would add a quarter to the memory of an agent, which
// mostly sends no request at all.
#pragma once

#include <curl/curl.h>

#include "base/result.h"

namespace verbscope {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
// clang-format off
#define VERBSCOPE_CURL_FUNCTIONS(EACH) \
  EACH(global_init) EACH(version_info) EACH(free) EACH(slist_append) EACH(slist_free_all) \
  EACH(easy_init) EACH(easy_cleanup) EACH(easy_setopt) EACH(easy_getinfo) EACH(easy_strerror) \
  EACH(multi_init) EACH(multi_cleanup) EACH(multi_add_handle) EACH(multi_remove_handle) \
  EACH(multi_perform) EACH(multi_poll) EACH(multi_wakeup) EACH(multi_info_read) \
  EACH(url) EACH(url_cleanup) EACH(url_get) EACH(url_set)
// clang-format on

struct Libcurl {
#define VERBSCOPE_CURL_MEMBER(name) decltype(&curl_##name) name = nullptr;
  VERBSCOPE_CURL_FUNCTIONS(VERBSCOPE_CURL_MEMBER)
#undef VERBSCOPE_CURL_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)

const Result<Libcurl>& libcurl();

}  // namespace verbscope
