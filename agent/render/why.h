// What `verbscope why` and `verbscope job` say, and its text for a terminal.
#pragma once

#include <map>

#include "analysis/history/watched.h"

namespace verbscope {

struct WhyAnswer {
  std::vector<Event> failures;  // The oldest first.
  std::vector<Event> probes;
  std::vector<DeviceEvent> device_events;
  bool is_recording = false;  // Whether a call that failed now would be among them.
  Coverage coverage;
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

// "ibv_reg_mr of 38 MiB failed with ENOMEM on mlx5_0 in Slurm job 42 (user alice), pid 7311"
std::string failure_heading(const Event& failure, const std::map<uint32_t, std::string>& user_names = {});

// Times are local.
std::string why_text(const WhyAnswer& answer, bool colour);
std::string job_text(const JobSummary& summary, bool colour);
std::string local_time_text(double unix_time);

}  // namespace verbscope
