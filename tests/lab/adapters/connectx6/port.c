// The port, as if a subnet manager had brought it up.
#include "adapter.h"

static uint64_t guid(Adapter* a) { return 0x0200000000c60000 | a->pci.devfn; }

uint16_t own_lid(const Adapter* a) { return a->pci.devfn; }

int query_port(Adapter* a, Command* c) {
  u8* port = PTR(query_hca_vport_context_out, c->out, hca_vport_context);
  SET(hca_vport_context, port, has_smi, 1);
  SET(hca_vport_context, port, port_physical_state, 5);  // LinkUp
  SET(hca_vport_context, port, port_state, 4);           // ACTIVE
  SET(hca_vport_context, port, vport_state, 4);
  SET(hca_vport_context, port, system_image_guid, guid(a));
  SET(hca_vport_context, port, node_guid, guid(a));
  SET(hca_vport_context, port, port_guid, guid(a));
  SET(hca_vport_context, port, cap_mask1, a->port_capabilities);
  SET(hca_vport_context, port, cap_mask1_field_select, UINT32_MAX);
  SET(hca_vport_context, port, lid, own_lid(a));
  SET(hca_vport_context, port, sm_lid, 1);
  return OK;
}

int query_nic_port(Adapter* a, Command* c) {
  SET(query_nic_vport_context_out, c->out, nic_vport_context.system_image_guid, guid(a));
  return OK;
}

int query_gid(Adapter* a, Command* c) {
  u8* gid = PTR(query_hca_vport_gid_out, c->out, gid);
  stw_be_p(gid, 0xfe80);
  stq_be_p(gid + 8, GET(query_hca_vport_gid_in, c->in, gid_index) ? 0 : guid(a));
  return OK;
}

int query_pkey(Adapter* a, Command* c) {
  SET(query_hca_vport_pkey_out, c->out, pkey[0].pkey,
      GET(query_hca_vport_pkey_in, c->in, pkey_index) ? 0 : 0xffff);
  return OK;
}

int modify_port(Adapter* a, Command* c) {
  const u8* port = PTR(modify_hca_vport_context_in, c->in, hca_vport_context);
  uint32_t chosen = GET(hca_vport_context, port, cap_mask1_field_select);
  a->port_capabilities =
      (a->port_capabilities & ~chosen) | (GET(hca_vport_context, port, cap_mask1) & chosen);
  return OK;
}
