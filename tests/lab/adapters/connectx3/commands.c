// The command register: carries out what the driver asks, and records it.
#include "adapter.h"

#define AS_NAME(name, code) [code] = #name,
static const char* const command_names[OPCODES] = {COMMANDS(AS_NAME)};

static uint8_t* inbox(Adapter* a, Command* c, size_t bytes) {
  pci_dma_read(&a->pci, c->in_param, c->in, bytes);
  return c->in;
}

// Starts as zeros, and is copied to the guest when the command ends.
static uint8_t* outbox(Command* c, size_t bytes) {
  c->out_bytes = bytes;
  return c->out;
}

static int execute(Adapter* a, Command* c) {
  uint32_t number = c->modifier & 0xffffff;
  Queue* q;

  switch (c->op) {
    case QUERY_FW:
      query_firmware(outbox(c, 256));
      return OK;
    case QUERY_DEV_CAP:
      query_capabilities(a, outbox(c, 256));
      return OK;
    case QUERY_ADAPTER:
      memcpy(outbox(c, 256) + 0xf0, "EDOM\0\0\0L", 8);
      return OK;      // board "MODEL", in swapped words
    case QUERY_PORT:  // InfiniBand only and up; MTU; widths; log GIDs and P_Keys; log VLANs and MACs; lanes
      memcpy(outbox(c, 256), (uint8_t[]){0x81, 5, [6] = 3, [7] = 0x55, [10] = 0x77, [11] = 8}, 12);
      return OK;
    case SET_PORT:
      a->port_capabilities = ldl_be_p(inbox(a, c, 8) + 4);
      return OK;
    case MAD_IFC:
      answer_mad(a, inbox(a, c, 256), outbox(c, 256));
      return OK;
    case DIAG_RPRT:
    case QUERY_IF_STAT:
    case QUERY_HCA:
      outbox(c, 512);
      return OK;  // counters and clock rate: zero

    case INIT_HCA:
      a->mtt_base = ldq_be_p(inbox(a, c, 512) + 0x100);
      a->cqe_stride =
          c->in[0x58] & 0x40 ? 64 : 32;  // enable_64b_cqe_eqe=0 declines the long entries we offer
      return OK;
    case SET_ICM_SIZE:
      c->out_param = 1;
      return OK;  // pages of auxiliary memory wanted
    case MAP_ICM:
      if (number > PAGE / 16) return BAD_PARAM;
      map_icm(a, inbox(a, c, PAGE), number);
      return OK;
    case UNMAP_ICM:
      while (number--) g_hash_table_remove(a->icm, KEY(c->in_param / PAGE + number));
      return OK;

    case SW2HW_EQ:
      ring_empty(a, adopt(a, EQ, number, inbox(a, c, CONTEXT_BYTES)), 32);
      return OK;
    case MAP_EQ:
      a->command_eq = number;
      return OK;
    case HW2SW_EQ:
      return release(a, EQ, number);

    case SW2HW_CQ:
      ring_empty(a, adopt(a, CQ, number, inbox(a, c, CONTEXT_BYTES)), a->cqe_stride);
      return OK;
    case MODIFY_CQ:
      if (!(q = find(a, CQ, number))) return BAD_RES_STATE;
      if (c->op_modifier == 0)
        resize_cq(a, q, inbox(a, c, CONTEXT_BYTES));  // otherwise it is interrupt moderation
      return OK;
    case HW2SW_CQ:
      return release(a, CQ, number);

    case SW2HW_SRQ:
      adopt(a, SRQ, number, inbox(a, c, CONTEXT_BYTES));
      return OK;
    case ARM_SRQ:
    case QUERY_SRQ:
      if (!(q = find(a, SRQ, number))) return BAD_RES_STATE;
      if (c->op == ARM_SRQ)
        stw_be_p(q->context + 28, c->in_param);
      else
        memcpy(outbox(c, CONTEXT_BYTES), q->context, CONTEXT_BYTES);
      return OK;
    case HW2SW_SRQ:
      return release(a, SRQ, number);

    // Firmware first hears of a QP when it leaves RESET, and forgets it when it returns there.
    case RST2INIT_QP:
    case INIT2INIT_QP:
    case INIT2RTR_QP:
    case RTR2RTS_QP:
    case RTS2RTS_QP:
    case RTS2SQD_QP:
    case SQD2SQD_QP:
    case SQD2RTS_QP:
    case TOERR_QP:
      inbox(a, c, 8 + CONTEXT_BYTES);
      if ((q = find(a, QP, number)))
        merge_qp(q->context, c->in + 8, c->op, ldl_be_p(c->in));
      else if (c->op == RST2INIT_QP)
        adopt(a, QP, number, c->in + 8);
      else
        return BAD_QP_STATE;
      if (c->op == TOERR_QP) flush_receives(a, number);
      return OK;
    case QUERY_QP:
      outbox(c, 8 + CONTEXT_BYTES);
      if ((q = find(a, QP, number))) memcpy(c->out + 8, q->context, CONTEXT_BYTES);
      return OK;
    case TORST_QP:
      release(a, QP, number);
      return OK;

    // The other listed commands, those for MRs among them, matter only to a data path.
    default:
      return command_names[c->op] ? OK : BAD_OP;
  }
}

static void record(Adapter* a, const Command* c) {
  ledger_count(&a->ledger, "command", command_names[c->op], c->op);
  write_ledger(a);
}

// A command is over before the write that started it returns, so the driver never finds the interface busy.
void run_command(Adapter* a) {
  uint32_t control = ldl_be_p(a->hcr + 24);
  Command c = {.op = control & 0xfff,
               .op_modifier = control >> 12 & 15,
               .in_param = ldq_be_p(a->hcr),
               .modifier = ldl_be_p(a->hcr + 8),
               .out_param = ldq_be_p(a->hcr + 12)};
  int status = execute(a, &c);
  if (c.out_bytes) pci_dma_write(&a->pci, c.out_param, c.out, c.out_bytes);
  stq_be_p(a->hcr + 12, c.out_param);
  stl_be_p(a->hcr + 24, status << 24 | (control & HCR_TOGGLE));
  record(a, &c);
  if (control & HCR_EVENT) announce_completion(a, lduw_be_p(a->hcr + 20), status, c.out_param);
}
