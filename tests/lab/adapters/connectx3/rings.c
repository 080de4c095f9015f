// Rings in guest memory. CQ and EQ contexts describe their buffers alike, so one set of functions serves
// both.
#include "adapter.h"

#include "hw/pci/msix.h"

uint32_t ring_entries(const Queue* ring) { return 1u << (ring->context[12] & 31); }

// The driver writes page tables (MTTs) straight into context memory, which is the only reason we track that.
// `pages` is the eight bytes of a context that give the size of the buffer's pages and its first MTT.
uint64_t buffer_address(Adapter* a, const uint8_t* pages, uint64_t offset) {
  unsigned shift = 12 + (pages[0] & 31);
  uint64_t mtt = a->mtt_base + (ldq_be_p(pages) & 0xfffffffff8) + 8 * (offset >> shift), page = 0;
  pci_dma_read(&a->pci, GPOINTER_TO_SIZE(g_hash_table_lookup(a->icm, KEY(mtt / PAGE))) + mtt % PAGE, &page,
               8);
  return (be64_to_cpu(page) & -PAGE) + (offset & ((1ull << shift) - 1));
}

static uint64_t ring_address(Adapter* a, const Queue* ring, uint64_t offset) {
  return buffer_address(a, ring->context + 24, offset);
}

// Software takes entry n as new once the top bit of its last byte equals the parity of n's lap.
void ring_mark(Adapter* a, const Queue* ring, unsigned stride, uint32_t n, bool is_new, uint8_t opcode) {
  uint32_t entries = ring_entries(ring);
  uint8_t last = opcode | (!!(n & entries) == is_new) << 7;
  pci_dma_write(&a->pci, ring_address(a, ring, (uint64_t)(n % entries + 1) * stride - 1), &last, 1);
}

// A zeroed buffer would read as full of new entries.
void ring_empty(Adapter* a, const Queue* ring, unsigned stride) {
  for (uint32_t i = 0; i < ring_entries(ring); i++) ring_mark(a, ring, stride, ring->produced + i, false, 0);
}

// An entry of 64 bytes has its fields in the second half. No event follows, so a program must poll.
void post_completion(Adapter* a, Queue* cq, const uint8_t entry[32]) {
  uint64_t end = (cq->produced % ring_entries(cq) + 1ull) * a->cqe_stride;
  pci_dma_write(&a->pci, ring_address(a, cq, end - 32), entry, 31);
  ring_mark(a, cq, a->cqe_stride, cq->produced++, true, entry[31]);
}

// Arming and overrun are ignored: a spare interrupt is harmless, and the EQ outsizes the commands in flight.
void announce_completion(Adapter* a, uint16_t token, uint8_t status, uint64_t out_param) {
  Queue* eq = find(a, EQ, a->command_eq);
  if (!eq) return;
  uint8_t event[31] = {[1] = 0x0a, [15] = status};
  stw_be_p(event + 6, token);
  stq_be_p(event + 16, out_param);
  pci_dma_write(&a->pci, ring_address(a, eq, eq->produced % ring_entries(eq) * 32), event, sizeof event);
  ring_mark(a, eq, 32, eq->produced++, true, 0);
  if (msix_enabled(&a->pci)) msix_notify(&a->pci, eq->context[23] % VECTORS);
}

void map_icm(Adapter* a, const uint8_t* entry, unsigned entries) {
  for (; entries--; entry += 16) {
    uint64_t first = ldq_be_p(entry) / PAGE, guest = ldq_be_p(entry + 8);
    for (uint64_t i = 0; i < 1ull << (guest & 31); i++)
      g_hash_table_insert(a->icm, KEY(first + i), KEY((guest & -PAGE) + i * PAGE));
  }
}
