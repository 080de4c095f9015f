#include "collectors/base/text.h"
#include "config/config_file.h"
#include "config/keys.h"
#include "tests/fuzz/input.h"

void verbscope::fuzz(std::string_view input) {
  const auto loaded = parse_config(std::string(input), "file");
  require(loaded || (loaded.error().message.starts_with("file:") &&
                     printable(loaded.error().message) == loaded.error().message));
  Settings settings;
  for (const Key& key : setting_keys()) key.set(settings, input.substr(0, 32));
}
