// The cause `open_files`: the process's limit on descriptors, `ulimit -n`.

#include "analysis/causes/launchers.h"
#include "analysis/causes/rule.h"

namespace verbscope {

namespace {

// The kernel gives EMFILE for no other reason. An end is told of only if the table of descriptors was full.
Ruling test_open_files(const Inquiry& inquiry, Event& event) {
  event.used = event.limit = inquiry.call.open_files_limit;
  if (inquiry.call.source == EventSource::Exit) return Ruling::Inferred;
  return inquiry.call.error == "EMFILE" ? Ruling::Proven : Ruling::RuledOut;
}

std::string open_files_text(const Event& event) {
  return fmt::format("The process had reached its limit of {} open files (ulimit -n). {}",
                     event.limit.value_or(0),
                     event.source == EventSource::Exit
                         ? "The call that met it is not known, and may not have been one of RDMA."
                         : "Opening a device takes two.");
}

Fix open_files_fix(const Event& event) {
  const uint64_t files = raised_limit(event);
  return ulimit_fix({.command = fmt::format("ulimit -n {}", files),
                     .limits_conf = fmt::format("* - nofile {}", files),
                     .systemd = fmt::format("LimitNOFILE={}", files),
                     .grid_engine = fmt::format("DESCRIPTORS={}", files),
                     .container = fmt::format("nofile={0}:{0}", files),
                     .use_less = "have the program keep fewer files open"},
                    event.launcher.value_or(Launcher::Shell), event.owner.unit);
}

}  // namespace

CauseRule open_files_rule() {
  return {.name = "open_files", .test = test_open_files, .text = open_files_text, .fix = open_files_fix};
}

}  // namespace verbscope
