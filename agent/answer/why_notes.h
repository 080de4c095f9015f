// The sentences with which `why` and `job` say what their answer covers, and what it may lack.
#pragma once

#include "agent/answer/why_answer.h"

namespace verbscope {

// What stands in the way of an all-clear, besides a failure.
struct Doubts {
  const Event* pending = nullptr;
  bool may_be_hidden = false;  // A user who is given only their own entries learns nothing of another's.
  bool record_is_incomplete = false;  // For one of those two reasons, a gap or a damaged line.
  bool had_device_trouble = false;
};

// For a history that could be read.
std::vector<std::string> notes_on(const WhyAnswer& answer, const Doubts& doubts,
                                  const CurrentHistory& current, const Filter& filter);

// For one that could not.
std::string why_no_record(const CurrentHistory& current);

}  // namespace verbscope
