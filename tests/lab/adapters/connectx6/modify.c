// Commands that change a QP, CQ or SRQ.
#include "adapter.h"

#define PATH(field) BITS(qpc, primary_address_path.field)
#define PATH_SPAN(from, to) AT(qpc, primary_address_path.from), AT(ads, to) - AT(ads, from)
static const Field qp_fields[] = {  // the masks are the driver's enum mlx5_qp_optpar
    {BITS(qpc, rre), OP(RST2INIT_QP), BIT(1)},
    {BITS(qpc, rae), OP(RST2INIT_QP), BIT(2)},
    {BITS(qpc, rwe), OP(RST2INIT_QP), BIT(3)},
    {PATH(pkey_index), OP(RST2INIT_QP), BIT(4)},
    {BITS(qpc, q_key), OP(RST2INIT_QP), BIT(5)},
    {BITS(qpc, pm_state), OP(RST2INIT_QP), BIT(10)},
    {PATH(vhca_port_num), OP(RST2INIT_QP), BIT(16)},
    {BITS(qpc, counter_set_id), OP(RST2INIT_QP), BIT(25)},
    {BITS(qpc, mtu), OP(INIT2RTR_QP)},
    {BITS(qpc, log_msg_max), OP(INIT2RTR_QP)},
    {BITS(qpc, remote_qpn), OP(INIT2RTR_QP)},
    {BITS(qpc, next_rcv_psn), OP(INIT2RTR_QP)},
    {BITS(qpc, min_rnr_nak), OP(INIT2RTR_QP), BIT(6)},
    {PATH_SPAN(grh, ack_timeout), OP(INIT2RTR_QP), BIT(7)},
    {PATH_SPAN(src_addr_index, vhca_port_num), OP(INIT2RTR_QP), BIT(7)},
    {BITS(qpc, log_rra_max), OP(INIT2RTR_QP), BIT(9)},
    {BITS(qpc, next_send_psn), OP(RTR2RTS_QP)},
    {BITS(qpc, log_sra_max), OP(RTR2RTS_QP), BIT(8)},
    {BITS(qpc, retry_count), OP(RTR2RTS_QP), BIT(12)},
    {BITS(qpc, rnr_retry), OP(RTR2RTS_QP), BIT(13)},
    {PATH(ack_timeout), OP(RTR2RTS_QP), BIT(14)},
    {BITS(qpc, secondary_address_path), 0, BIT(0)},
    {}};

int modify_qp(Adapter* a, Command* c) {
  Resource* qp = find(a, QP, c->id);
  if (!qp) return BAD_RESOURCE;
  if (c->from != ANY && c->from != GET(qpc, QPC(qp->box), state)) return BAD_QP_STATE;
  merge(QPC(qp->box), QPC(c->in), qp_fields, c->opcode, GET(rst2init_qp_in, c->in, opt_param_mask));
  SET(qpc, QPC(qp->box), state, c->to);
  if (c->to == RST) qp->position = qp->flushed_receives = 0;
  if (c->to == ERR) flush_receives(a, qp);
  return OK;
}

int modify_cq(Adapter* a, Command* c) {
  static const Field moderation[] = {
      {BITS(cqc, cq_period), 0, BIT(0)}, {BITS(cqc, cq_max_count), 0, BIT(1)}, {}};
  static const Field geometry[] = {{BITS(cqc, log_cq_size), 0, 1},
                                   {BITS(cqc, cqe_sz), 0, 1},
                                   {BITS(cqc, page_offset), 0, 1},
                                   {BITS(cqc, log_page_size), 0, 1},
                                   {}};
  Resource* cq = find(a, CQ, c->id);
  if (!cq) return BAD_RESOURCE;
  if (c->modifier == MLX5_MODIFY_CQ_IN_OP_MOD_MODIFY_CQ) {
    merge(CQC(cq->box), CQC(c->in), moderation, 0,
          GET(modify_cq_in, c->in, modify_field_select_resize_field_select));
    return OK;
  }
  post_completion(a, cq, (Completion){CQE_RESIZE});  // tells the owner where the old buffer ends
  a->pools[CQ].bytes += buffer_bytes(CQ, c->in) - buffer_bytes(CQ, cq->box);
  merge(CQC(cq->box), CQC(c->in), geometry, 0, 1);
  memcpy(c->in, cq->box, BYTES(create_cq_in));  // the merged context, in front of the new page list
  keep(cq, c);
  return OK;
}

int modify_srq(Adapter* a, Command* c) {
  Resource* srq = find(a, SRQ, c->id);
  if (!srq) return BAD_RESOURCE;
  SET(wq, RMP_WQ(srq->box), lwm, GET(modify_rmp_in, c->in, ctx.wq.lwm));
  return OK;
}
