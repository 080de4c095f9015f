// The answer that a node gives to other machines, whose reader may be anybody.
#pragma once

#include "agent/answer/why_answer.h"

namespace verbscope {

// What a node's answer takes from its last sample and its settings.
struct AnsweringNode {
  std::string name;
  std::vector<std::string> addresses;  // Of its ports, as a peer names them.
  bool with_details = false;
  double near = 0;
};

// With the link-local ones, which a job with the wrong GID index connects to.
void add_addresses(std::vector<std::string>& addresses, const std::vector<Port>& ports);

// The JSON of /api/v1/failures.
std::string route_answer(const CurrentHistory& current, const Filter& filter, const AnsweringNode& node);

}  // namespace verbscope
