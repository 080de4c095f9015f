#include "collectors/sysfs/port_files.h"

namespace verbscope {

Result<std::string> PortFiles::read(const std::string& path, TimePoint now) {
  constexpr Cadence kRefusedFile{.longest_retry = std::chrono::minutes(30)};
  const auto known = refused_.find(path);
  if (known != refused_.end() && !known->second.is_due(now)) return fail(known->second.errors().front());
  auto text = read_attribute(path);
  if (text || text.error().cause != Cause::Absent) {
    refused_.erase(path);
  } else {
    refused_.try_emplace(path, kRefusedFile).first->second.store(now, {}, reading_of(text));
  }
  return text;
}

}  // namespace verbscope
