#include "agent/client/libcurl.h"

#include <dlfcn.h>
#include <fmt/core.h>

namespace verbscope {
namespace {

Unexpected libcurl_unusable(std::string_view why) {
  return fail(ErrorKind::Absent,
              fmt::format("cannot use libcurl, which sends verbscope's requests: {}. Install libcurl 7.87 or "
                          "later, built with OpenSSL 3 (on Debian, libcurl4), or use verbscope's tarball.",
                          why));
}

// It is never unloaded, since a thread that looks up a name may outlive its request.
Result<Libcurl> load_libcurl() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return libcurl_unusable(dlerror());  // NOLINT(concurrency-mt-unsafe): not in glibc.
  Libcurl curl;
#define VERBSCOPE_CURL_FIND(name)                                                   \
  curl.name = reinterpret_cast<decltype(curl.name)>(dlsym(library, "curl_" #name)); \
  if (curl.name == nullptr) return libcurl_unusable("it has no curl_" #name);
  VERBSCOPE_CURL_FUNCTIONS(VERBSCOPE_CURL_FIND)
#undef VERBSCOPE_CURL_FIND
  if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return libcurl_unusable("it does not start");

  // The TLS contexts that it makes are given to the program's own OpenSSL.
  const curl_version_info_data& version = *curl.version_info(CURLVERSION_NOW);
  const std::string_view tls = version.ssl_version == nullptr ? "no TLS" : version.ssl_version;
  if (version.version_num < CURL_VERSION_BITS(7, 87, 0) || !tls.starts_with("OpenSSL/3"))
    return libcurl_unusable(fmt::format("it is {} with {}", version.version, tls));
  return curl;
}

}  // namespace

const Result<Libcurl>& libcurl() {
  static const Result<Libcurl> kLibcurl = load_libcurl();
  return kLibcurl;
}

}  // namespace verbscope
