// The command queue: takes a command from the driver, finds its handler and replies.
#include "adapter.h"

// Without a function, a reply of zeros does: no bonded ports, nothing counted. Any other opcode is refused.
#define ON(name, ...) [MLX5_CMD_OP_##name] = {#name, __VA_ARGS__}
static const struct {
  const char* name;
  Handler* run;
  Kind kind;
  int from, to;
} commands[MLX5_CMD_OP_MAX] = {
    // clang-format off
    ON(ENABLE_HCA, enable), ON(QUERY_ISSI, query_issi), ON(SET_ISSI), ON(INIT_HCA), ON(QUERY_LAG),
    ON(QUERY_PAGES, query_pages), ON(MANAGE_PAGES, manage_pages),
    ON(QUERY_HCA_CAP, query_capabilities), ON(SET_HCA_CAP, set_capabilities),
    ON(QUERY_ADAPTER, query_board), ON(TEARDOWN_HCA),
    ON(DISABLE_HCA), ON(QUERY_SPECIAL_CONTEXTS, query_keys), ON(ACCESS_REG, access_register), ON(MAD_IFC),
    ON(QUERY_HCA_VPORT_CONTEXT, query_port), ON(MODIFY_HCA_VPORT_CONTEXT, modify_port),
    ON(QUERY_HCA_VPORT_GID, query_gid), ON(QUERY_HCA_VPORT_PKEY, query_pkey),
    ON(QUERY_NIC_VPORT_CONTEXT, query_nic_port), ON(QUERY_VPORT_COUNTER), ON(QUERY_CONG_STATISTICS),
    ON(ALLOC_Q_COUNTER, create, Q_COUNTER), ON(DEALLOC_Q_COUNTER, destroy, Q_COUNTER),
    ON(QUERY_Q_COUNTER, query_counters),
    ON(ALLOC_UAR, create, UAR), ON(DEALLOC_UAR, destroy, UAR),
    ON(CREATE_UCTX, create, UCTX), ON(DESTROY_UCTX, destroy, UCTX),
    ON(CREATE_UMEM, create, UMEM), ON(DESTROY_UMEM, destroy, UMEM),
    ON(ALLOC_PD, create, PD), ON(DEALLOC_PD, destroy, PD),
    ON(ALLOC_XRCD, create, XRCD), ON(DEALLOC_XRCD, destroy, XRCD),
    ON(ALLOC_TRANSPORT_DOMAIN, create, TD), ON(DEALLOC_TRANSPORT_DOMAIN, destroy, TD),
    ON(CREATE_MKEY, create, MKEY), ON(DESTROY_MKEY, destroy, MKEY), ON(QUERY_MKEY, query, MKEY),
    ON(CREATE_EQ, create, EQ), ON(DESTROY_EQ, destroy, EQ), ON(QUERY_EQ, query, EQ),
    ON(CREATE_CQ, create, CQ), ON(DESTROY_CQ, destroy, CQ), ON(QUERY_CQ, query, CQ), ON(MODIFY_CQ, modify_cq),
    ON(CREATE_SQ, create, SQ), ON(DESTROY_SQ, destroy, SQ), ON(QUERY_SQ, query, SQ), ON(MODIFY_SQ),
    ON(CREATE_RMP, create, SRQ), ON(DESTROY_RMP, destroy, SRQ), ON(QUERY_RMP, query, SRQ), ON(MODIFY_RMP, modify_srq),
    ON(CREATE_XRC_SRQ, create, XRC_SRQ), ON(DESTROY_XRC_SRQ, destroy, XRC_SRQ), ON(QUERY_XRC_SRQ, query, XRC_SRQ),
    ON(CREATE_QP, create, QP), ON(DESTROY_QP, destroy, QP), ON(QUERY_QP, query, QP),
    ON(RST2INIT_QP, modify_qp, QP, RST, INIT), ON(INIT2INIT_QP, modify_qp, QP, INIT, INIT),
    ON(INIT2RTR_QP, modify_qp, QP, INIT, RTR), ON(RTR2RTS_QP, modify_qp, QP, RTR, RTS),
    ON(RTS2RTS_QP, modify_qp, QP, RTS, RTS), ON(2ERR_QP, modify_qp, QP, ANY, ERR), ON(2RST_QP, modify_qp, QP, ANY, RST),
    ON(ATTACH_TO_MCG), ON(DETACH_FROM_MCG), ON(NOP),
    // clang-format on
};

static void execute(Adapter* a, Command* c) {
  c->opcode = GET(query_qp_in, c->in, opcode);  // every command has this header
  c->modifier = GET(query_qp_in, c->in, op_mod);
  c->id = GET(query_qp_in, c->in, qpn);
  typeof(&commands[0]) how = &commands[c->opcode < ARRAY_SIZE(commands) ? c->opcode : 0];
  c->kind = how->kind, c->from = how->from, c->to = how->to;
  int status = !how->name ? BAD_OPCODE : how->run ? how->run(a, c) : OK;
  SET(query_qp_out, c->out, status, status);
  ledger_count(&a->ledger, "command", how->name, c->opcode);
  if (status) ledger_count(&a->ledger, "failed", how->name, c->opcode);
  write_ledger(a);
}

// A message's first 16 bytes are in its queue entry, and the rest in a chain of mailboxes.
static void move_mailboxes(Adapter* a, uint64_t mailbox, u8* message, size_t size, DMADirection direction) {
  for (size_t done = 16; done < size; done += MAILBOX) {
    u8 next[8];
    pci_dma_rw(&a->pci, mailbox, message + done, MIN(size - done, MAILBOX), direction,
               MEMTXATTRS_UNSPECIFIED);
    pci_dma_read(&a->pci, mailbox + MAILBOX + 48, next, sizeof next);
    mailbox = ldq_be_p(next);
  }
}

void run_slot(Adapter* a, unsigned slot) {
  enum { IN_SIZE = 4, IN_CHAIN = 8, IN = 16, OUT = 32, OUT_CHAIN = 48, OUT_SIZE = 56, OWNER = 63 };
  uint64_t address = a->command_queue + 64 * slot;
  u8 entry[64];
  pci_dma_read(&a->pci, address, entry, sizeof entry);
  Command c = {.in_size = (uint32_t)ldl_be_p(entry + IN_SIZE),
               .out_size = (uint32_t)ldl_be_p(entry + OUT_SIZE)};
  g_autofree u8 *in = c.in = g_malloc0(c.in_size + PAGE), *out = c.out = g_malloc0(c.out_size + PAGE);
  memcpy(in, entry + IN, 16);
  move_mailboxes(a, ldq_be_p(entry + IN_CHAIN), in, c.in_size, DMA_DIRECTION_TO_DEVICE);
  uint32_t eq = a->command_eq;
  execute(a, &c);
  move_mailboxes(a, ldq_be_p(entry + OUT_CHAIN), out, c.out_size, DMA_DIRECTION_FROM_DEVICE);
  memcpy(entry + OUT, out, 16);
  entry[OWNER] = 0;
  hand_over(a, address, entry);
  // The driver polls for the commands that create and destroy this EQ, and must not hear of them twice.
  if (eq == a->command_eq) post_event(a, eq, EVENT_COMMAND, 1u << slot);
}
