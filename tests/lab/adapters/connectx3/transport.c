// What becomes of a program's work on an RC QP. The port reaches no other, and no data moves:
// - Any request for another LID than the port's own fails at once, as if its retries had run out.
// - An RDMA write to the port's own LID completes. Any other request for that LID waits for ever.
#include "adapter.h"

// Places in struct mlx4_qp_context, of the kernel's mlx4/qp.h.
enum { SERVICE = 1, RECEIVE_LOGS = 9, SEND_LOGS, PEER_LID = 0x1e, SEND_CQ = 0x7c, RECEIVE_CQ = 0x9c };
enum { DOORBELL_RECORD = 0xa0, PAGES = 0xc8 };
enum { RC = 0, RTS = 3, ERR = 6 };
enum { WRITE = 8, ERROR = 0x1e, IS_SEND = 0x40 };
// The syndromes are those of rdma-core's mlx4dv.h. The vendor's codes are not documented.
enum { FLUSHED = 0x05, RETRIES_EXCEEDED = 0x15, VENDOR_FLUSHED = 0xf9, VENDOR_RETRIES_EXCEEDED = 0x81 };

static unsigned state(const Queue* qp) { return qp->context[0] >> 4; }

// The layout is struct mlx4_err_cqe.
static void complete(Adapter* a, uint32_t qpn, uint16_t wqe, uint8_t opcode, uint8_t syndrome) {
  const uint8_t* context = find(a, QP, qpn)->context;
  Queue* cq = find(a, CQ, ldl_be_p(context + (opcode & IS_SEND ? SEND_CQ : RECEIVE_CQ)) & 0xffffff);
  uint8_t entry[32] = {[27] = syndrome, [31] = opcode};
  if (syndrome) entry[26] = syndrome == FLUSHED ? VENDOR_FLUSHED : VENDOR_RETRIES_EXCEEDED;
  stl_be_p(entry, qpn);
  stw_be_p(entry + 24, wqe);
  if (cq) post_completion(a, cq, entry);
}

// The doorbell record counts the receives that were posted. A QP with an SRQ has none.
void flush_receives(Adapter* a, uint32_t qpn) {
  Queue* qp = find(a, QP, qpn);
  uint64_t record = ldq_be_p(qp->context + DOORBELL_RECORD);
  if (qp->context[SERVICE] != RC || !record) return;
  uint8_t posted[4];
  pci_dma_read(&a->pci, record, posted, sizeof posted);
  while (qp->flushed_receives != lduw_be_p(posted + 2))
    complete(a, qpn, qp->flushed_receives++, ERROR, FLUSHED);
}

// Reads the start of the next request, if there is one: its top bit then equals the parity of its lap.
// Of a QP's two queues, the one with the longer stride comes first.
static bool next_request(Adapter* a, const Queue* qp, uint8_t wqe[16]) {
  uint8_t sends = qp->context[SEND_LOGS], receives = qp->context[RECEIVE_LOGS];
  uint32_t entries = 1u << (sends >> 3 & 15);
  uint64_t offset = (qp->consumed % entries * 16ull) << (sends & 7);
  if ((receives & 7) > (sends & 7)) offset += work_queue_bytes(receives);
  pci_dma_read(&a->pci, buffer_address(a, qp->context + PAGES, offset), wqe, 16);
  return wqe[0] >> 7 == !!(qp->consumed & entries);
}

void run_sends(Adapter* a, uint32_t qpn) {
  Queue* qp = find(a, QP, qpn);
  if (!qp || qp->context[SERVICE] != RC || state(qp) < RTS) return;
  for (uint8_t wqe[16]; next_request(a, qp, wqe); qp->consumed++) {
    uint8_t opcode = wqe[3] & 31, signalled = wqe[11] & 8;
    if (state(qp) == ERR) {
      complete(a, qpn, qp->consumed, IS_SEND | ERROR, FLUSHED);
    } else if (lduw_be_p(qp->context + PEER_LID) != own_lid(a)) {
      qp->context[0] = deposit32(qp->context[0], 4, 4, ERR);
      complete(a, qpn, qp->consumed, IS_SEND | ERROR, RETRIES_EXCEEDED);
    } else if (opcode != WRITE) {
      break;
    } else if (signalled) {
      complete(a, qpn, qp->consumed, IS_SEND | WRITE, 0);
    }
  }
  if (state(qp) == ERR) flush_receives(a, qpn);
}
