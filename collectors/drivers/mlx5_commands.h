// mlx5's own count of the firmware commands that it sent, in debugfs. Reading it sends none.
#pragma once

#include <map>
#include <string>

#include "base/fingerprint.h"
#include "model/snapshot.h"

namespace verbscope {

struct CommandReading {
  Counts live;            // Created less destroyed: UARs and queues, those of DEVX included.
  Mlx5Firmware firmware;  // Without the queues.
  Fingerprint queue_turnover;
  std::vector<Error> errors;
};

// What a command such as "CREATE_QP" creates, if it is one whose refusal counts.
std::optional<Resource> resource_created_by(std::string_view command);

class CommandReader {
 public:
  // `folder` is the function's, in debugfs's mlx5/. Each reads no more than it returns.
  Result<CommandReading> read(const std::string& folder);
  Counts read_uars_and_qps(const std::string& folder);

  // Whether any of the commands that make or destroy objects has been sent since it was last read.
  bool has_sent_more(const std::string& folder) const;

 private:
  Result<FirmwareCommand> read_calls(const std::string& folder, const std::string& command,
                                     CommandReading& reading);
  Result<void> read_live(const std::string& folder, Resource resource, CommandReading& reading);
  Count read_difference(const std::string& folder, const std::string& create, const std::string& destroy,
                        CommandReading& reading);
  void count_refusals(const std::string& folder, Resource resource, FirmwareCommand& command,
                      CommandReading& reading);
  void read_other_refusals(const std::string& folder, CommandReading& reading);
  Count most_uars(uint64_t granted, uint64_t freed);

  struct UarReading {
    uint64_t refusals = 0;
    uint64_t freed = 0;
  };

  struct RefusalCount {
    uint64_t all = 0;
    uint64_t exhausted = 0;
    Count last_status;
  };

  std::map<std::string, RefusalCount> refusals_;
  std::optional<UarReading> last_uar_reading_;
  Count uars_freed_before_refusal_;
  std::map<std::string, uint64_t> last_sent_;
  std::map<std::string, Error> broken_;  // Commands whose count fell. Only a reload of the driver mends one.
};

}  // namespace verbscope
