// What becomes of a program's work on an RC QP. The port reaches no other, and no data moves:
// - Any request for another LID than the port's own fails at once, as if its retries had run out.
// - An RDMA write to the port's own LID completes. Any other request for that LID waits for ever.
// Without the property `loopback`, its own LID is like any other.
#include "adapter.h"

// The syndromes are those of rdma-core's mlx5dv.h. The vendor's codes are not documented.
enum { FLUSHED = 0x05, RETRIES_EXCEEDED = 0x15, VENDOR_FLUSHED = 0xf9, VENDOR_RETRIES_EXCEEDED = 0x81 };

static void count(Adapter* a, const u8* qpc, Completion what) {
  Resource* set = find(a, Q_COUNTER, GET(qpc, qpc, counter_set_id));
  if (!set) return;
  if (what.syndrome == RETRIES_EXCEEDED) set->exhausted++, set->timeouts += GET(qpc, qpc, retry_count) + 1;
  if (what.syndrome == FLUSHED) what.type == CQE_SEND_ERROR ? set->send_flushes++ : set->receive_flushes++;
}

static void complete(Adapter* a, const Resource* qp, Completion what) {
  const u8* qpc = QPC(qp->box);
  what.number = qp->id, what.user_index = GET(qpc, qpc, user_index);
  Resource* cq =
      find(a, CQ, what.type == CQE_RECEIVE_ERROR ? GET(qpc, qpc, cqn_rcv) : GET(qpc, qpc, cqn_snd));
  if (cq) post_completion(a, cq, what);
  count(a, qpc, what);
}

// The first word of a QP's doorbell record counts the receives that were posted. An SRQ's are not flushed.
void flush_receives(Adapter* a, Resource* qp) {
  const u8* qpc = QPC(qp->box);
  if (GET(qpc, qpc, st) != MLX5_QPC_ST_RC || !receive_bytes(qpc)) return;
  uint64_t record = GET(qpc, qpc, dbr_addr);
  // The kernel's mlx5_ifc.h leaves the umem's number unnamed. It is the context's last word.
  if (is_devx(QP, qp->box)) record = locate_in_umem(a, ldl_be_p(qpc + BYTES(qpc) - 4), record);
  u8 posted[4] = {};
  if (record) pci_dma_read(&a->pci, record, posted, sizeof posted);
  while (qp->flushed_receives != lduw_be_p(posted + 2))
    complete(a, qp,
             (Completion){CQE_RECEIVE_ERROR, 0, FLUSHED, VENDOR_FLUSHED, .wqe = qp->flushed_receives++});
}

void run_programs_sends(Adapter* a, Resource* qp, uint16_t last) {
  u8* qpc = QPC(qp->box);
  if (GET(qpc, qpc, st) != MLX5_QPC_ST_RC || GET(qpc, qpc, no_sq) || GET(qpc, qpc, state) < RTS) return;
  while ((int16_t)(last - qp->position) >= 0) {
    u8 wqe[16];
    uint64_t offset = receive_bytes(qpc) + qp->position % (1u << GET(qpc, qpc, log_sq_size)) * 64ull;
    pci_dma_read(&a->pci, locate_in_qp(a, qp, offset), wqe, sizeof wqe);
    // A request begins with its own number. Without it, the write to the UAR was no doorbell.
    if (lduw_be_p(wqe + 1) != (uint16_t)qp->position) break;
    u8 opcode = wqe[3], signalled = wqe[11] & 8;
    if (GET(qpc, qpc, state) == ERR) {
      complete(a, qp, (Completion){CQE_SEND_ERROR, opcode, FLUSHED, VENDOR_FLUSHED, .wqe = qp->position});
    } else if (!a->loopback || GET(qpc, qpc, primary_address_path.rlid) != own_lid(a)) {
      SET(qpc, qpc, state, ERR);
      complete(a, qp,
               (Completion){CQE_SEND_ERROR, opcode, RETRIES_EXCEEDED, VENDOR_RETRIES_EXCEEDED,
                            .wqe = qp->position});
    } else if (opcode != WQE_WRITE) {
      break;
    } else if (signalled) {
      complete(a, qp, (Completion){CQE_SEND, opcode, .wqe = qp->position});
    }
    qp->position += MAX(1, DIV_ROUND_UP(wqe[7] & 63, 4));
  }
  if (GET(qpc, qpc, state) == ERR) flush_receives(a, qp);
}

int query_counters(Adapter* a, Command* c) {
  const Resource* set = find(a, Q_COUNTER, GET(query_q_counter_in, c->in, counter_set_id));
  if (!set) return OK;
  SET(query_q_counter_out, c->out, local_ack_timeout_err, set->timeouts);
  SET(query_q_counter_out, c->out, req_transport_retries_exceeded, set->exhausted);
  SET(query_q_counter_out, c->out, req_cqe_error, set->exhausted + set->send_flushes);
  SET(query_q_counter_out, c->out, req_cqe_flush_error, set->send_flushes);
  SET(query_q_counter_out, c->out, resp_cqe_error, set->receive_flushes);
  SET(query_q_counter_out, c->out, resp_cqe_flush_error, set->receive_flushes);
  return OK;
}
