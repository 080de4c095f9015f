#include "agent/cli/output.h"

#include <cerrno>
#include <cstdio>

#include "collectors/base/text.h"

namespace verbscope {

ExitCode print(const std::string& text, ExitCode code) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return code;
  return complain(fail_errno(errno, "write", "the output").value(), kFailure);
}

ExitCode complain(const Error& error, ExitCode code) {
  std::fputs(("verbscope: " + printable(error.message) + "\n").c_str(), stderr);
  return code;
}

}  // namespace verbscope
