// The flags that pick some of the recorded failures.
#pragma once

#include <optional>
#include <string>

#include "collectors/base/result.h"
#include "collectors/snapshot/failures.h"

namespace verbscope {

// A failure must match all that are set.
struct FailureFilter {
  std::string job;
  std::string pod;  // "NAMESPACE/NAME", or a name or UID alone.
  std::optional<uint32_t> uid;
  std::optional<Pid> pid;
  std::optional<double> since;

  bool matches(const RecordedFailure& failure) const;
};

// An error's message says what to write instead.
Result<std::string> parse_job(std::string_view text, bool has_site_patterns = false);
Result<std::string> parse_pod(std::string_view text);
Result<uint32_t> parse_user(const std::string& text);

// A length of time before `now`, or a local time.
Result<double> parse_since(const std::string& text, double now);

}  // namespace verbscope
