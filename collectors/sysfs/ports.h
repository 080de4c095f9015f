// The ports collector: each port's state and rate. On most adapters these reads are firmware commands.
#pragma once

#include "collectors/sampling/source.h"

namespace verbscope {

SourceType port_source();

// From "4: ACTIVE".
Count parse_port_state(std::string_view text);

// From "25 Gb/sec (1X EDR)", in bytes a second.
Count parse_port_rate(std::string_view text);

}  // namespace verbscope
