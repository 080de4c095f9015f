// ACCESS_REG: the port's registers and the resource dump.
#include "adapter.h"

enum {
  PMTU = 0x5003,
  PTYS = 0x5004,
  PAOS = 0x5006,
  PPCNT = 0x5008,
  PVLC = 0x500f,
  PCAM = 0x507f
};  // registers
enum { NODE_DESC = 0x6001, HOST_ENDIANNESS = 0x7004, RESOURCE_DUMP = 0xc000 };

static u8* segment(u8* at, uint16_t type, size_t size) {
  SET(resource_dump_segment_header, at, segment_type, type);
  SET(resource_dump_segment_header, at, length_dw, size / 4);
  return at + size;
}

// The driver looks segment types up by name in a menu, so their numbers are ours to choose.
static int dump_resource(Adapter* a, u8* reg) {
  enum { FIRST = 0x1000, TERMINATE = 0xfffb, COMMAND = 0xfffa, INFO = 0xfffe, MENU = 0xffff };
  static const struct {
    char name[16];
    Kind kind;
    size_t size;
  } menu[] = {{"PRM_QUERY_QP", QP, AT(query_qp_out, qp_pas_or_qpc_ext_and_pas) / 8},
              {"PRM_QUERY_CQ", CQ, BYTES(query_cq_out)},
              {"PRM_QUERY_MKEY", MKEY, BYTES(query_mkey_out)}};
  u8 dump[1024] = {}, *at = segment(dump, INFO, BYTES(resource_dump_info_segment));
  at = segment(at, COMMAND, BYTES(resource_dump_command_segment));
  uint32_t type = GET(resource_dump, reg, segment_type), id = GET(resource_dump, reg, index1),
           item = type - FIRST;
  if (type == MENU) {
    SET(resource_dump_menu_segment, at, num_of_records, ARRAY_SIZE(menu));
    u8* record = PTR(resource_dump_menu_segment, at, record);
    for (size_t i = 0; i < ARRAY_SIZE(menu); i++, record += BYTES(resource_dump_menu_record)) {
      SET(resource_dump_menu_record, record, segment_type, FIRST + i);
      memcpy(PTR(resource_dump_menu_record, record, segment_name), menu[i].name, sizeof menu[i].name);
    }
    at = segment(at, MENU, record - at);
  } else {
    if (item >= ARRAY_SIZE(menu)) return BAD_PARAMETER;
    u8* payload = PTR(resource_dump_resource_segment, at, payload);
    Command inner = {.kind = menu[item].kind, .id = id, .out = payload, .out_size = menu[item].size};
    if (query(a, &inner)) return BAD_RESOURCE;
    SET(resource_dump_resource_segment, at, index1, id);
    at = segment(at, type, payload + menu[item].size - at);
  }
  size_t size = segment(at, TERMINATE, BYTES(resource_dump_terminate_segment)) - dump;
  if (size > GET(resource_dump, reg, size)) return BAD_PARAMETER;
  pci_dma_write(&a->pci, GET(resource_dump, reg, address), dump, size);
  SET(resource_dump, reg, size, size);
  return OK;
}

int access_register(Adapter* a, Command* c) {
  u8* reg = PTR(access_register_out, c->out, register_data);
  unsigned id = GET(access_register_in, c->in, register_id);
  memcpy(reg, PTR(access_register_in, c->in, register_data), BYTES(resource_dump));
  ledger_count(&a->ledger, "register", NULL, id);
  switch (id) {
    case PMTU:
      SET(pmtu_reg, reg, max_mtu, 4096), SET(pmtu_reg, reg, oper_mtu, 4096);
      return OK;
    case PTYS:
      SET(ptys_reg, reg, ib_link_width_oper, 4), SET(ptys_reg, reg, ib_proto_oper, 64);
      return OK;  // 4X HDR
    case PAOS:
      SET(paos_reg, reg, admin_status, 1), SET(paos_reg, reg, oper_status, 1);
      return OK;
    case PVLC:
      SET(pvlc_reg, reg, vl_hw_cap, 4);
      return OK;
    case PCAM:
      SET(pcam_reg, reg, feature_cap_mask.enhanced_features.rx_icrc_encapsulated_counter, 1);
      return OK;
    case NODE_DESC:
      if (c->modifier == MLX5_ACCESS_REGISTER_IN_OP_MOD_WRITE)
        memcpy(a->description, reg, sizeof a->description);
      memcpy(reg, a->description, sizeof a->description);
      return OK;
    case RESOURCE_DUMP:
      return dump_resource(a, reg);
    case PPCNT:
    case HOST_ENDIANNESS:
      return OK;
    default:
      return BAD_PARAMETER;
  }
}
