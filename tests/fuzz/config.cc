#include "base/text.h"
#include "config/config_file.h"
#include "config/http_config.h"
#include "config/keys.h"
#include "config/web_config.h"
#include "tests/fuzz/input.h"

void verbscope::fuzz(std::string_view input) {
  const auto loaded = parse_config(std::string(input), "file");
  require(loaded || (loaded.error().message.starts_with("file:") &&
                     printable(loaded.error().message) == loaded.error().message));
  const auto web = parse_web_config(std::string(input), "file");
  require(web || printable(web.error().message) == web.error().message);
  const auto http =
      parse_http_config(std::string(input), "file", [](const std::string& path) { return path; });
  require(http || printable(http.error().message) == http.error().message);
  for (const std::string& header : http.value_or(HttpConfig()).headers)
    require(header.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos);
  Settings settings;
  for (const Key& key : setting_keys()) key.set(settings, input.substr(0, 32));
}
