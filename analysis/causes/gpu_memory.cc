// The cause `gpu_memory`: memory that is not the host's could not be registered.
#include "analysis/causes/rule.h"

namespace verbscope {
namespace {

constexpr std::string_view kGpuFact = "gpu";                    // "open"
constexpr std::string_view kModuleFact = "peer_memory_module";  // "loaded" or "absent".
constexpr std::string_view kHostMemoryFact = "host_memory";     // "short"

Ruling test_gpu_memory(const Inquiry& inquiry, Event& event) {
  const FailedCall& call = inquiry.call;
  if (call.resource != name_of(Resource::Mr) || !call.requested_bytes || call.was_oom_killed)
    return Ruling::NoSign;
  const bool is_dmabuf = call.call == kRegisterDmabufCall;
  if (call.has_gpu_open) event.add_fact(kGpuFact, "open");
  if (const auto is_loaded = call.surroundings.has_peer_memory_module)
    event.add_fact(kModuleFact, *is_loaded ? "loaded" : "absent");

  // mlx5 says EINVAL where the adapter cannot do it (mlx5r_umr_can_load_pas), and so does any driver to a bad
  // range.
  const bool is_unsupported = call.error == "EOPNOTSUPP" || call.error == "EPROTONOSUPPORT";
  if (is_dmabuf && (is_unsupported || call.error == "EINVAL")) {
    event.add_fact(kSuspectFact, "dmabuf");
    return is_unsupported ? Ruling::Proven : Ruling::Inferred;
  }
  // The kernel has no pages behind a GPU's addresses, unless a peer-memory module claims them.
  if (!is_dmabuf && call.error == "EFAULT") {
    event.add_fact(kSuspectFact, "peer_memory");
    return Ruling::Inferred;
  }
  // NVIDIA's driver turns its own "no resources" into ENOMEM. Without the module, only a dma-buf gets that
  // far.
  const bool may_be_gpus =
      is_dmabuf || (call.has_gpu_open && call.surroundings.has_peer_memory_module != false);
  if (call.error != "ENOMEM" || !may_be_gpus || inquiry.may_have_met_unwatched_limit()) return Ruling::NoSign;
  event.add_fact(kSuspectFact, "bar1");
  if (!is_dmabuf && inquiry.memory_limit_in_the_way()) event.add_fact(kHostMemoryFact, "short");
  return Ruling::Inferred;
}

std::string unpinnable_text(const Event& event) {
  const std::string module = event.fact_text(kModuleFact);
  const std::string state = module == "absent"
                                ? "no peer-memory module (nvidia_peermem) is loaded, which is the suspect"
                            : module == "loaded" ? "a peer-memory module is loaded but did not claim it. It "
                                                   "does not claim managed memory, nor some of "
                                                   "CUDA's virtual memory"
                                                 : "it takes a peer-memory module (nvidia_peermem)";
  return fmt::format(
      "That address is not host memory that the kernel can pin. {} If it is a GPU's, {}.",
      event.fact(kGpuFact) != nullptr
          ? "The process has a GPU open."
          : "The process was not seen to have a GPU open, so it may be a bad pointer or a read-only mapping.",
      state);
}

std::string gpu_memory_text(const Event& event) {
  const std::string suspect = event.fact_text(kSuspectFact);
  if (suspect == "dmabuf" && event.evidence == Evidence::Proven)
    return "The kernel or the adapter's driver cannot register a dma-buf, such as a GPU's buffer.";
  if (suspect == "dmabuf")
    return "The dma-buf was refused. The suspects are an adapter that cannot take one, and a range that is "
           "not within it.";
  if (suspect != "bar1") return unpinnable_text(event);
  return fmt::format(
      "If the buffer is a GPU's, the suspect is that GPU's BAR1, the window through which an adapter reaches "
      "its memory. It may be full, which the agent cannot see. {}",
      event.fact(kHostMemoryFact) != nullptr
          ? "If the buffer is the host's, too little memory was free for it."
          : "No lack of the host's memory was seen.");
}

Fix gpu_memory_fix(const Event& event) {
  const std::string suspect = event.fact_text(kSuspectFact);
  if (suspect == "bar1") {
    return privileged(
        {"While the job runs, read \"BAR1 Memory Usage\" in", "nvidia-smi -q -d MEMORY",
         event.fact(kHostMemoryFact) != nullptr
             ? ". If that is full, register less at a time. If not, give the job more memory."
             : ". If that is full, register less at a time, or enable resizable BARs in the host's "
               "firmware."},
        {.own = fmt::format(
             "If `nvidia-smi -q -d MEMORY` shows BAR1 full while the job runs, register less at a time.{}",
             event.fact(kHostMemoryFact) != nullptr ? " If not, give the job more memory." : ""),
         .request = "If the GPU's BAR1 is small, enable resizable BARs on the node."});
  }
  if (suspect == "dmabuf") {
    return privileged(
        {"A dma-buf needs Linux 5.12 and a driver that takes one, such as mlx5's or efa's. Otherwise, as "
         "root, run",
         "modprobe nvidia_peermem", ". Then have the job register by address (NCCL_DMABUF_ENABLE=0)."},
        {.own = "Have the job register by address (NCCL_DMABUF_ENABLE=0).",
         .request = "Load the module nvidia_peermem on the node."});
  }
  constexpr std::string_view kDmabuf =
      "have the job register a dma-buf (ibv_reg_dmabuf_mr), which needs Linux 5.12 and NVIDIA's open kernel "
      "driver.";
  if (event.fact_text(kModuleFact) == "loaded")
    return {fmt::format("For a GPU's memory, allocate it with cudaMalloc, or {}", kDmabuf)};
  return privileged({"For a GPU's memory, run this as root:", "modprobe nvidia_peermem",
                     fmt::format(". Or else {}", kDmabuf)},
                    {.own = fmt::format("For a GPU's memory, {}", kDmabuf),
                     .request = "Load the module nvidia_peermem on the node."});
}

}  // namespace

CauseRule gpu_memory_rule() {
  return {.name = "gpu_memory", .test = test_gpu_memory, .text = gpu_memory_text, .fix = gpu_memory_fix};
}

}  // namespace verbscope
