// The command line: what to create, and how to behave afterwards.
#pragma once

#include <stdbool.h>

enum { kMostLoads = 8 };

// What to create on one device. Each context gets a PD, a CQ, and these further objects.
typedef struct {
  const char* device;
  long contexts, pds, qps, devx_qps, devx_cqs, srqs, ahs, mrs, reopenings;
  long depth, cq_entries, mr_bytes, mr_offset;
  bool idle, shared_memory, on_demand, dma_buf, wide_cqes, sheds;
} Load;

typedef struct {
  Load loads[kMostLoads];
  int load_count;
  const char *name, *held_file;
  long processes, laps, retries;
  char grow;  // 'c', 'q' or 'm'; 0 for none.
  bool in_thread, leaderless, profiled, forks, churns, leaves, old_abi;
} Plan;

// Prints the usage and returns false if the arguments are wrong.
bool parse_plan(int argc, char** argv, Plan* plan);
