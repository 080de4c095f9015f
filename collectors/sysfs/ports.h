// Port state and counters from sysfs. Most of these reads are firmware commands.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "collectors/snapshot/snapshot.h"

namespace verbscope {

class PortReader {
 public:
  // `folder` is the device's, in class/infiniband.
  Partial<std::vector<Port>> read_ports(const std::string& folder);
  Partial<std::vector<Counter>> read_counters(const std::string& folder);

 private:
  Result<std::string> read(const std::string& path);
  void read_group(const std::string& folder, const Counter& like, Partial<std::vector<Counter>>& reading);

  // On some adapters each refused read writes to the kernel log, so a file is not asked twice.
  std::map<std::string, Error> refused_;
  std::map<std::string, std::string> states_;  // By port.
};

// From "4: ACTIVE".
Count parse_port_state(std::string_view text);

// From "25 Gb/sec (1X EDR)", in bytes a second.
Count parse_port_rate(std::string_view text);

}  // namespace verbscope
