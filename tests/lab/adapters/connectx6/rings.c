// Event, completion and send queues in guest memory.
#include "adapter.h"

#include "hw/pci/msix.h"

// Where byte `offset` of a resource's buffer is, by the page list at the end of its create command; 0 if
// nowhere.
static uint64_t locate(const Resource* r, size_t list_bit, unsigned log_page, uint64_t offset) {
  size_t entry = list_bit / 8 + 8 * (offset >> (12 + log_page));
  if (entry + 8 > r->size) return 0;
  // A umem's list has access rights in the low bits.
  return (ldq_be_p(r->box + entry) & -PAGE) + offset % ((uint64_t)PAGE << log_page);
}

uint64_t locate_in_umem(Adapter* a, uint32_t id, uint64_t offset) {
  const Resource* umem = find(a, UMEM, id);
  if (!umem) return 0;
  return locate(umem, AT(create_umem_in, umem.mtt), GET(create_umem_in, umem->box, umem.log_page_size),
                GET(create_umem_in, umem->box, umem.page_offset) + offset);
}

uint64_t locate_in_qp(Adapter* a, const Resource* qp, uint64_t offset) {
  if (is_devx(QP, qp->box))
    return locate_in_umem(a, GET(create_qp_in, qp->box, wq_umem_id),
                          GET(create_qp_in, qp->box, wq_umem_offset) + offset);
  const u8* qpc = QPC(qp->box);
  unsigned log_page = GET(qpc, qpc, log_page_size);
  return locate(qp, AT(create_qp_in, pas), log_page, (GET(qpc, qpc, page_offset) << (6 + log_page)) + offset);
}

// The last byte hands an entry to the driver, which may be polling on another CPU, so it goes last.
void hand_over(Adapter* a, uint64_t address, const u8 entry[64]) {
  if (!address) return;
  pci_dma_write(&a->pci, address, entry, 63);
  pci_dma_write(&a->pci, address + 63, entry + 63, 1);
}

void post_event(Adapter* a, uint32_t eqn, u8 type, uint32_t value) {
  Resource* eq = find(a, EQ, eqn);
  if (!eq) return;
  const u8* eqc = EQC(eq->box);
  uint32_t entries = 1u << GET(eqc, eqc, log_eq_size), n = eq->position++;
  u8 eqe[64] = {[1] = type, [63] = !!(n & entries)};
  stl_be_p(eqe + (type == EVENT_COMMAND ? 32 : type == EVENT_PAGES ? 36 : 56), value);
  hand_over(a, locate(eq, AT(create_eq_in, pas), GET(eqc, eqc, log_page_size), n % entries * 64ull), eqe);
  msix_notify(&a->pci, GET(eqc, eqc, intr) % VECTORS);
}

static void notify(Adapter* a, Resource* cq) {
  if (cq->armed) post_event(a, GET(cqc, CQC(cq->box), c_eqn_or_apu_element), EVENT_COMPLETION, cq->id);
  cq->armed = false;
}

// The kernel's mlx5_ifc.h leaves these two fields of CREATE_CQ unnamed. rdma-core's has them.
enum { CQ_UMEM_OFFSET = 0x280 / 8, CQ_UMEM_ID = 0x2c0 / 8 };

static uint64_t locate_in_cq(Adapter* a, const Resource* cq, uint64_t offset) {
  if (is_devx(CQ, cq->box))
    return locate_in_umem(a, ldl_be_p(cq->box + CQ_UMEM_ID), ldq_be_p(cq->box + CQ_UMEM_OFFSET) + offset);
  const u8* cqc = CQC(cq->box);
  unsigned log_page = GET(cqc, cqc, log_page_size);
  return locate(cq, AT(create_cq_in, pas), log_page, (GET(cqc, cqc, page_offset) << (6 + log_page)) + offset);
}

// The layout is struct mlx5_err_cqe of rdma-core's mlx5dv.h, in the last 64 bytes of an entry.
void post_completion(Adapter* a, Resource* cq, Completion what) {
  const u8* cqc = CQC(cq->box);
  uint32_t entries = 1u << GET(cqc, cqc, log_cq_size), n = cq->position++;
  u8 cqe[64] = {[54] = what.vendor_error, [55] = what.syndrome, [63] = what.type << 4 | !!(n & entries)};
  stl_be_p(cqe + 32, what.user_index);
  stl_be_p(cqe + 56, what.opcode << 24 | what.number);
  stw_be_p(cqe + 60, what.wqe);
  hand_over(a, locate_in_cq(a, cq, (n % entries + 1ull) * cqe_bytes(cqc) - 64), cqe);
  notify(a, cq);
}

void arm_cq(Adapter* a, uint32_t cqn, uint32_t consumed) {
  Resource* cq = find(a, CQ, cqn);
  if (!cq) return;
  cq->armed = true;
  if ((consumed ^ cq->position) & 0xffffff) notify(a, cq);
}

static const Field umr_fields[] = {
    {BITS(mkc, len), 0, BIT(0)}, {BITS(mkc, log_page_size), 0, BIT(1)}, {BITS(mkc, start_addr), 0, BIT(6)},
    {BITS(mkc, pd), 0, BIT(7)},  {BITS(mkc, mkey_7_0), 0, BIT(13)},     {BITS(mkc, lr), 0, BIT(17)},
    {BITS(mkc, lw), 0, BIT(18)}, {BITS(mkc, rr), 0, BIT(19)},           {BITS(mkc, rw), 0, BIT(20)},
    {BITS(mkc, a), 0, BIT(21)},  {BITS(mkc, free), 0, BIT(29)},         {}};

// A user id alone does not tell: the kernel leaves it out of a program's XRC send QPs.
static bool is_the_kernels(const Resource* q, Kind kind) {
  return !GET(create_qp_in, q->box, uid) &&
         (kind == SQ || GET(qpc, QPC(q->box), user_index) == NO_USER_INDEX);
}

// The kernel's control path waits for two kinds of work request: UMR, which registers memory, and the NOPs of
// its write-combining test, whose result decides whether libmlx5 takes UARs for QPs. All others are dropped.
void ring_send_queue(Adapter* a, uint32_t number, uint16_t last) {
  Resource *qp = find(a, QP, number), *q = qp ?: find(a, SQ, number);
  if (qp && !is_the_kernels(qp, QP)) return run_programs_sends(a, qp, last);
  if (!q || !is_the_kernels(q, qp ? QP : SQ)) return;
  const u8 *qpc = QPC(q->box), *sqc = PTR(create_sq_in, q->box, ctx);
  Resource* cq = find(a, CQ, qp ? GET(qpc, qpc, cqn_snd) : GET(sqc, sqc, cqn));
  size_t list = qp ? AT(create_qp_in, pas) : AT(create_sq_in, ctx.wq.pas);
  unsigned log_page = qp ? GET(qpc, qpc, log_page_size) : GET(sqc, sqc, wq.log_wq_pg_sz);
  uint32_t blocks = 1u << (qp ? GET(qpc, qpc, log_sq_size) : GET(sqc, sqc, wq.log_wq_sz));
  while (cq && (int16_t)(last - q->position) >= 0) {
    u8 wqe[128];
    for (int i = 0; i < 2; i++) {
      uint64_t offset = (qp ? receive_bytes(qpc) : 0) + (q->position + i) % blocks * 64ull;
      pci_dma_read(&a->pci, locate(q, list, log_page, offset), wqe + 64 * i, 64);
    }
    u8 opcode = wqe[3], signalled = wqe[11] & 8;
    Resource* mkey = opcode == WQE_UMR ? find(a, MKEY, (uint32_t)ldl_be_p(wqe + 12) >> 8) : NULL;
    if (mkey)
      merge(PTR(create_mkey_in, mkey->box, memory_key_mkey_entry), wqe + 64, umr_fields, 0,
            ldq_be_p(wqe + 24));
    // The test asks for a completion only in the copy of each NOP that it pushes through the UAR.
    if (opcode == WQE_NOP ? signalled || a->write_combining : opcode == WQE_UMR && signalled)
      post_completion(a, cq, (Completion){CQE_SEND, opcode, .number = number, .wqe = q->position});
    q->position += MAX(1, DIV_ROUND_UP(wqe[7] & 63, 4));
  }
}
