// What `verbscope why` and `verbscope job` say, and its text for a terminal.
#pragma once

#include <map>

#include "agent/render/terminal.h"
#include "analysis/history/watched.h"

namespace verbscope {

struct WhyAnswer {
  std::vector<Event> failures;  // The oldest first.
  std::vector<Event> probes;
  std::vector<DeviceEvent> device_events;
  std::vector<LikeEnds> ends;
  bool is_recording = false;  // Whether a call that failed now would be among them.
  Coverage coverage;
  bool is_complete = false;  // No failure can be missing.
  bool is_all_clear = false;
  std::vector<std::string> notes;  // If there is no failure, the first says what that means.
  std::map<uint32_t, std::string> user_names;
};

struct JobSummary {
  std::string host;
  std::string job;
  std::vector<JobPeak> peaks;
  std::vector<std::string> peers;
  bool came_near_limit = false;
  WhyAnswer why;
};

// For another machine. Its failures are grouped, and take the place of the summary's.
struct RouteAnswer {
  struct Failures {
    Event example;  // The first, with the count, the last time and the peers of all.
    uint64_t processes = 0;
  };

  JobSummary summary;
  std::vector<Failures> failures;  // The newest first.
  uint64_t omitted_failures = 0;
  std::vector<std::string> addresses;
  double asked_at = 0;
  double answered_at = 0;
};

// What follows "the process": "was killed by signal 9 (SIGKILL)".
std::string process_end_text(const ProcessEnd& end, uint64_t processes = 1);

// Each peak with its node, which is empty in the answer of one node.
void write_peaks(Terminal& out, std::string_view title, std::vector<std::pair<JobPeak, std::string>> peaks);

// "ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0 in Slurm job 42 (user alice), pid 7311"
std::string failure_heading(const Event& failure, const std::map<uint32_t, std::string>& user_names = {});

// Times are local.
std::string why_text(const WhyAnswer& answer, Style style);
std::string job_text(const JobSummary& summary, Style style);
std::string local_time_text(double unix_time);

}  // namespace verbscope
