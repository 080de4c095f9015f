// Memory regions, over ordinary memory or over a dma-buf.
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "holder.h"

static bool register_memory(Holder* holder) {
  const Load* load = holder->load;
  if (!holder->memory || !load->shared_memory) {
    holder->memory = mmap(NULL, (size_t)(load->mr_offset + load->mr_bytes), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (holder->memory == MAP_FAILED) return refused(holder, "mmap");
  }
  const unsigned access = IBV_ACCESS_LOCAL_WRITE | (load->on_demand ? IBV_ACCESS_ON_DEMAND : 0);
  return ibv_reg_mr(holder->pd, holder->memory + load->mr_offset, (size_t)load->mr_bytes, access) ||
         refused(holder, "ibv_reg_mr");
}

// udmabuf exports host memory the way that a GPU's driver exports its own.
static bool register_dma_buf(Holder* holder) {
  const long bytes = holder->load->mr_bytes;
  const int memory = memfd_create("hog", MFD_ALLOW_SEALING);
  if (memory < 0 || ftruncate(memory, bytes) != 0 || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return refused(holder, "memfd_create");
  }
  struct udmabuf_create request = {.memfd = (uint32_t)memory, .size = (uint64_t)bytes};
  const int exporter = open("/dev/udmabuf", O_RDWR | O_CLOEXEC);
  const int buffer = exporter < 0 ? -1 : ioctl(exporter, UDMABUF_CREATE, &request);
  if (buffer < 0) return refused(holder, "udmabuf");
  close(exporter);
  close(memory);
  return ibv_reg_dmabuf_mr(holder->pd, 0, (size_t)bytes, 0, buffer, IBV_ACCESS_LOCAL_WRITE) ||
         refused(holder, "ibv_reg_dmabuf_mr");
}

bool add_mr(Holder* holder) {
  if (!(holder->load->dma_buf ? register_dma_buf(holder) : register_memory(holder))) return false;
  holder->mrs++;
  return true;
}
