#include "plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char kUsage[] =
    "usage: hog [OPTION]... [+ OPTION...]...\n"
    "Holds verbs resources until it is killed, and prints what it got as a line of JSON.\n"
    "\n"
    "On one device; '+' starts another:\n"
    "  -d DEVICE    (rxe0)\n"
    "  -c CONTEXTS  each with a PD, a CQ, and the objects below (1)\n"
    "  -i           open the device and nothing else\n"
    "  -P PDS       beside the first\n"
    "  -q QPS       -D their depth (16), -C the CQ's entries (16)\n"
    "  -E           the CQ's entries have 128 bytes; only on mlx5\n"
    "  -S SRQS      as deep as the QPs\n"
    "  -A AHS       address handles\n"
    "  -v QPS       made through mlx5's DEVX, with 64 KiB of queue each\n"
    "  -y           destroy the last half of those again, with their umems\n"
    "  -V CQS       made through DEVX, of 256 KiB each\n"
    "  -m MRS       -s their bytes (4096), -O their offset in a page (0)\n"
    "  -e           every MR covers the same memory\n"
    "  -u           MRs are paged on demand, and so pin nothing\n"
    "  -b           MRs cover a dma-buf, as a GPU's do, and so pin nothing\n"
    "  -z TIMES     first open the device so often, and close it with a CQ and its channel left behind\n"
    "\n"
    "For the process:\n"
    "  -n NAME      its comm\n"
    "  -o FILE      keep a file open\n"
    "  -p COUNT     run as so many processes, each of which prints a line\n"
    "  -t           create from a thread that then exits\n"
    "  -L           with -t: the main thread exits too, and a third goes on\n"
    "  -k           also map a perf ring buffer of 4 MiB, which is pinned, and close its descriptor\n"
    "  -f           fork a child that sleeps\n"
    "  -g c|q|m     on SIGUSR1, add contexts, QPs or MRs until one is refused, and print again\n"
    "  -a TIMES     try a refused call so many times again\n"
    "  -w           call the kernel through write(), as old releases of libibverbs do\n"
    "  -l LAPS      first time so many creations and destructions of a QP\n"
    "  -r           then open, create and destroy for ever\n"
    "  -x           exit at once\n";

static const char kOptions[] = "+d:c:P:q:D:C:S:A:v:V:m:s:O:z:n:o:p:g:l:a:iEyeubtLkfrwx";

static const Load kDefaultLoad = {
    .device = "rxe0", .contexts = 1, .depth = 16, .cq_entries = 16, .mr_bytes = 4096};

static bool parse_count(long* count) {
  char* end = NULL;
  *count = strtol(optarg, &end, 10);
  return end != optarg && *end == '\0' && *count >= 0;
}

static bool take_option(int option, Plan* plan, Load* load) {
  // clang-format off
  switch (option) {
    case 'c': return parse_count(&load->contexts);
    case 'P': return parse_count(&load->pds);
    case 'q': return parse_count(&load->qps);
    case 'D': return parse_count(&load->depth);
    case 'C': return parse_count(&load->cq_entries);
    case 'v': return parse_count(&load->devx_qps);
    case 'V': return parse_count(&load->devx_cqs);
    case 'S': return parse_count(&load->srqs);
    case 'A': return parse_count(&load->ahs);
    case 'z': return parse_count(&load->reopenings);
    case 'm': return parse_count(&load->mrs);
    case 's': return parse_count(&load->mr_bytes);
    case 'O': return parse_count(&load->mr_offset);
    case 'p': return parse_count(&plan->processes);
    case 'l': return parse_count(&plan->laps);
    case 'a': return parse_count(&plan->retries);
    case 'd': load->device = optarg; return true;
    case 'i': load->idle = true; return true;
    case 'e': load->shared_memory = true; return true;
    case 'u': load->on_demand = true; return true;
    case 'b': load->dma_buf = true; return true;
    case 'E': load->wide_cqes = true; return true;
    case 'y': load->sheds = true; return true;
    case 'n': plan->name = optarg; return true;
    case 'o': plan->held_file = optarg; return true;
    case 't': plan->in_thread = true; return true;
    case 'L': plan->leaderless = true; return true;
    case 'k': plan->profiled = true; return true;
    case 'f': plan->forks = true; return true;
    case 'r': plan->churns = true; return true;
    case 'w': plan->old_abi = true; return true;
    case 'x': plan->leaves = true; return true;
    case 'g': plan->grow = *optarg; return strlen(optarg) == 1 && strchr("cqm", *optarg);
    default: return false;
  }
  // clang-format on
}

static bool parse_load(int argc, char** argv, Plan* plan) {
  if (plan->load_count == kMostLoads) return false;
  Load* load = &plan->loads[plan->load_count++];
  *load = kDefaultLoad;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread yet.
  for (int option = 0; (option = getopt(argc, argv, kOptions)) != -1;) {
    if (!take_option(option, plan, load)) return false;
  }
  return true;
}

bool parse_plan(int argc, char** argv, Plan* plan) {
  *plan = (Plan){.processes = 1};
  while (parse_load(argc, argv, plan)) {
    if (optind == argc && (plan->in_thread || !plan->leaderless)) return true;
    if (optind == argc || strcmp(argv[optind++], "+") != 0) break;
  }
  (void)fputs(kUsage, stderr);
  return false;
}
