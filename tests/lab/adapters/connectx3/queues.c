// The queues that the firmware holds, each as the context that the driver gave it.
#include "adapter.h"

uint64_t work_queue_bytes(uint8_t logs) {
  return 16ull << ((logs >> 3 & 15) + (logs & 7)); /* entries, stride */
}

static uint64_t buffer_bytes(Adapter* a, Kind kind, const Queue* q) {
  if (kind == CQ) return (uint64_t)ring_entries(q) * a->cqe_stride;
  if (kind == SRQ) return 16ull << ((q->context[0] & 15) + (q->context[4] & 7));
  bool receives = ldq_be_p(q->context + 0xa0);  // only a QP with its own receive queue has a doorbell record
  return work_queue_bytes(q->context[10]) + (receives ? work_queue_bytes(q->context[9]) : 0);
}

Queue* find(Adapter* a, Kind kind, uint32_t number) {
  return g_hash_table_lookup(a->queues[kind], KEY(number));
}

Queue* adopt(Adapter* a, Kind kind, uint32_t number, const uint8_t* context) {
  Queue* q = g_new0(Queue, 1);
  memcpy(q->context, context, CONTEXT_BYTES);
  g_hash_table_insert(a->queues[kind], KEY(number), q);
  a->bytes[kind] += buffer_bytes(a, kind, q);
  return q;
}

int release(Adapter* a, Kind kind, uint32_t number) {
  Queue* q = find(a, kind, number);
  if (!q) return BAD_RES_STATE;
  a->bytes[kind] -= buffer_bytes(a, kind, q);
  g_hash_table_remove(a->queues[kind], KEY(number));
  return OK;
}

// The driver sends a fresh context with each transition, so only the fields that belong to it may be taken:
// those the transition requires and those whose bit is set in the mask of optional parameters.
void merge_qp(uint8_t* context, const uint8_t* update, unsigned op, uint32_t optional) {
  static const struct {
    uint8_t offset, words;
    uint32_t bits;
    uint16_t required_by;
    uint32_t option;
  } fields[] = {
      {0x00, 1, 0xf0000000, 0, 0},                 // state: always
      {0x00, 1, 0x00001800, 0, 1 << 10},           // migration state
      {0x08, 1, 0xff000000, INIT2RTR_QP},          // MTU
      {0x14, 1, 0x00ffffff, INIT2RTR_QP},          // remote QP
      {0x18, 1, 0x000000ff, 0, 1 << 4},            // P_Key index
      {0x1c, 1, 0xffffffff, INIT2RTR_QP, 1 << 7},  // primary path,
      {0x20, 1, 0x00ffffff, INIT2RTR_QP, 1 << 7},  // around its timeout
      {0x24, 8, 0xffffffff, INIT2RTR_QP, 1 << 7},
      {0x20, 1, 0xf8000000, 0, 1 << 14},   // ACK timeout
      {0x44, 11, 0xffffffff, 0, 1 << 0},   // alternate path
      {0x70, 1, 0x00e00000, 0, 1 << 8},    // reads in flight, outgoing
      {0x70, 1, 0x00070000, 0, 1 << 12},   // retries
      {0x70, 1, 0x0000e000, 0, 1 << 13},   // RNR retries
      {0x78, 1, 0x00ffffff, RTR2RTS_QP},   // send PSN
      {0x90, 1, 0x00e00000, 0, 1 << 9},    // reads in flight, incoming
      {0x90, 1, 0x0000e000, 0, 7 << 1},    // remote access
      {0x94, 1, 0x1f000000, 0, 1 << 6},    // RNR timer
      {0x94, 1, 0x00ffffff, INIT2RTR_QP},  // receive PSN
      {0xa8, 1, 0xffffffff, 0, 1 << 5},    // Q_Key
  };
  for (int i = 0; i < ARRAY_SIZE(fields); i++) {
    if (i && op != fields[i].required_by && !(optional & fields[i].option)) continue;
    for (int at = fields[i].offset; at < fields[i].offset + 4 * fields[i].words; at += 4)
      stl_be_p(context + at,
               (ldl_be_p(context + at) & ~fields[i].bits) | (ldl_be_p(update + at) & fields[i].bits));
  }
}

void resize_cq(Adapter* a, Queue* cq, const uint8_t* update) {
  ring_mark(a, cq, a->cqe_stride, cq->produced++, true,
            0x16);  // the library scans the old buffer for this entry
  a->bytes[CQ] -= buffer_bytes(a, CQ, cq);
  cq->context[12] = update[12];
  a->bytes[CQ] += buffer_bytes(a, CQ, cq);
  memcpy(cq->context + 24, update + 24, 8);
  ring_empty(a, cq, a->cqe_stride);
}

void write_ledger(Adapter* a) {
  static const char* const names[] = {[CQ] = "cq", [QP] = "qp", [SRQ] = "srq"};
  for (Kind kind = CQ; kind <= SRQ; kind++) {
    ledger_set(&a->ledger, names[kind], "s", g_hash_table_size(a->queues[kind]));
    ledger_set(&a->ledger, names[kind], "_bytes", a->bytes[kind]);
  }
  ledger_write(&a->ledger);
}
