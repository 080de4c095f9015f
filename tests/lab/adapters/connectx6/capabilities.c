// What the adapter says about itself.
#include "adapter.h"

int query_issi(Adapter* a, Command* c) { return SET(query_issi_out, c->out, supported_issi_dw0, BIT(1)), OK; }

int query_keys(Adapter* a, Command* c) {
  return SET(query_special_contexts_out, c->out, resd_lkey, 1 << 8), OK;
}

int query_board(Adapter* a, Command* c) {
  SET(query_adapter_out, c->out, query_adapter_struct.ieee_vendor_id, 0x02c9);
  strcpy((char*)PTR(query_adapter_out, c->out, query_adapter_struct.vsd_contd_psid), "MODEL_CONNECTX6");
  return OK;
}

static void general_capabilities(Adapter* a, bool is_current, u8* out) {
#define CAP(field, value) \
  { BITS(cmd_hca_cap, field), value }
  const struct {
    size_t at, width, value;
  } caps[] = {
      // clang-format off
      CAP(log_max_qp, a->log_max_qp), CAP(log_max_cq, a->log_max_cq), CAP(log_max_mkey, a->log_max_mkey),
      CAP(uar_sz, MAX(ctz64(a->bar_size) - 20, 0)), CAP(log_pg_sz, 12), CAP(bf, 1), CAP(log_bf_reg_size, 9),
      CAP(uar_4k, a->uar_4k || !is_current), CAP(num_of_uars_per_page, a->uar_4k << a->log_uar_page),
      CAP(log_uar_page_sz, a->log_uar_page),
      CAP(log_max_uctx, 16), CAP(log_max_umem, 24), CAP(log_max_pd, 23), CAP(log_max_xrcd, 24), CAP(log_max_sq, 23),
      CAP(log_max_srq, 23), CAP(log_max_rmp, 23), CAP(log_max_transport_domain, 16), CAP(max_num_eqs, VECTORS),
      CAP(log_max_qp_sz, 15), CAP(log_max_srq_sz, 15), CAP(log_max_wq_sz, 15), CAP(log_max_cq_sz, 22),
      CAP(log_max_eq_sz, 22), CAP(max_wqe_sz_sq, 512), CAP(max_wqe_sz_rq, 512), CAP(log_max_msg, 30),
      CAP(log_max_ra_req_qp, 4), CAP(log_max_ra_res_qp, 4), CAP(log_max_mcg, 21), CAP(max_qp_mcg, 240),
      CAP(log_max_mrw_sz, 64), CAP(log_max_klm_list_size, 16), CAP(max_indirection, 4),
      CAP(umr_extended_translation_offset, 1), CAP(cqe_version, 1), CAP(cq_resize, 1), CAP(cq_moderation, 1),
      CAP(rc, 1), CAP(uc, 1), CAP(ud, 1), CAP(xrc, 1), CAP(atomic, 1), CAP(sctr_data_cqe, 1), CAP(block_lb_mc, 1),
      CAP(num_ports, 1), CAP(local_ca_ack_delay, 16), CAP(vhca_id, a->pci.devfn),
      CAP(umr_modify_entity_size_disabled, !a->umr), // without UMR the driver keeps no cache of 6,000 mkeys
      CAP(ib_virt, 1),                               // port attributes come from commands, not from MADs
      CAP(device_frequency_khz, CLOCK_KHZ),          // gives every context its clock mappings
      CAP(device_frequency_mhz, CLOCK_KHZ / 1000),
      CAP(pg, 1),                                    // on-demand and dma-buf MRs; no fault ever comes
      CAP(debug, 1), CAP(pcam_reg, 1), CAP(vport_counters, 1), CAP(max_qp_cnt, 255), CAP(out_of_seq_cnt, 1),
      CAP(retransmission_q_counters, 1), CAP(enhanced_error_q_counters, 1), CAP(rts2rts_qp_counters_set_id, 1),
      CAP(cc_query_allowed, 1), CAP(roce_accl, 1),
      // clang-format on
  };
  for (size_t i = 0; i < ARRAY_SIZE(caps); i++) set_bits(out, caps[i].at, caps[i].width, caps[i].value);
}

int query_capabilities(Adapter* a, Command* c) {
  u8* out = PTR(query_hca_cap_out, c->out, capability);
  switch (c->modifier >> 1) {
    case CAP_GENERAL:
      general_capabilities(a, c->modifier & 1, out);
      break;
    case CAP_DEBUG:
      SET(debug_cap, out, resource_dump, 1);
      break;
    case CAP_ATOMIC:
      SET(atomic_caps, out, atomic_operations, 3);  // compare-and-swap, fetch-and-add
      SET(atomic_caps, out, atomic_size_qp, 8);
      SET(atomic_caps, out, atomic_req_8B_endianness_mode, 1);
  }
  return OK;
}

// Of all that the driver sets, only the size of the host's pages changes what the adapter does.
int set_capabilities(Adapter* a, Command* c) {
  if (c->modifier >> 1 != CAP_GENERAL) return OK;
  const u8* wanted = PTR(set_hca_cap_in, c->in, capability);
  if (GET(cmd_hca_cap, wanted, log_uar_page_sz) > 4) return BAD_PARAMETER;
  a->log_uar_page = GET(cmd_hca_cap, wanted, log_uar_page_sz);
  a->uar_4k = GET(cmd_hca_cap, wanted, uar_4k);
  size_uar_pool(a);
  return OK;
}
