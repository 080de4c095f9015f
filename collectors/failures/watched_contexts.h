// The queues that the hooks have seen each context make. They stand in where there is no census.
#pragma once

#include "collectors/procfs/descriptors.h"
#include "collectors/sampling/options.h"
#include "collectors/sampling/platform.h"

namespace verbscope {

inline constexpr const char* kContextMapName = "vs_contexts_1";

// Empty unless the hooks have followed the context from its open on.
std::optional<WatchedContext> look_up_context(int map_descriptor, Pid pid, int descriptor);

// Finds the map of a running agent when it is first asked. That takes CAP_SYS_ADMIN.
FindWatchedContext borrow_agents_hooks(const SamplerOptions& options);

struct ProcessFiles {
  const Process* process;
  const std::vector<OpenUverbs>* files;  // The uverbs descriptors that it has open.
};

// Gives `queues` to the holdings of each process whose contexts on the device the hooks have all followed.
void add_watched_queues(Device& device, dev_t device_number, const std::vector<ProcessFiles>& processes,
                        const FindWatchedContext& find);

}  // namespace verbscope
