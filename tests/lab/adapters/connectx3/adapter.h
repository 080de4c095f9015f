// The firmware command interface of a ConnectX-3, as much of it as mlx4_core, mlx4_ib and libmlx4 need to
// manage objects, and to fail a send. No packet moves. docs/development/lab.md says which answers are
// invented.
#pragma once

#include "qemu/osdep.h"

#include "hw/pci/pci.h"
#include "ledger.h"

// clang-format off
#define COMMANDS(X) \
  X(QUERY_DEV_CAP, 0x03) X(QUERY_FW, 0x04) X(QUERY_ADAPTER, 0x06) X(INIT_HCA, 0x07) X(CLOSE_HCA, 0x08) \
  X(INIT_PORT, 0x09) X(CLOSE_PORT, 0x0a) X(QUERY_HCA, 0x0b) X(SET_PORT, 0x0c) X(SW2HW_MPT, 0x0d) \
  X(HW2SW_MPT, 0x0f) X(MAP_EQ, 0x12) X(SW2HW_EQ, 0x13) X(HW2SW_EQ, 0x14) X(SW2HW_CQ, 0x16) X(HW2SW_CQ, 0x17) \
  X(RST2INIT_QP, 0x19) X(INIT2RTR_QP, 0x1a) X(RTR2RTS_QP, 0x1b) X(RTS2RTS_QP, 0x1c) X(TOERR_QP, 0x1e) \
  X(RTS2SQD_QP, 0x1f) X(SQD2RTS_QP, 0x20) X(TORST_QP, 0x21) X(QUERY_QP, 0x22) X(CONF_SPECIAL_QP, 0x23) \
  X(MAD_IFC, 0x24) X(MODIFY_CQ, 0x2c) X(INIT2INIT_QP, 0x2d) X(SYNC_TPT, 0x2f) X(DIAG_RPRT, 0x30) X(NOP, 0x31) \
  X(MOD_STAT_CFG, 0x34) X(SW2HW_SRQ, 0x35) X(HW2SW_SRQ, 0x36) X(QUERY_SRQ, 0x37) X(SQD2SQD_QP, 0x38) \
  X(ARM_SRQ, 0x40) X(QUERY_PORT, 0x43) X(QUERY_IF_STAT, 0x54) X(SET_NODE, 0x5a) X(RUN_FW, 0xff6) \
  X(UNMAP_ICM, 0xff9) X(MAP_ICM, 0xffa) X(UNMAP_ICM_AUX, 0xffb) X(MAP_ICM_AUX, 0xffc) X(SET_ICM_SIZE, 0xffd) \
  X(UNMAP_FA, 0xffe) X(MAP_FA, 0xfff)
// clang-format on
#define AS_ENUM(name, code) name = code,
enum { COMMANDS(AS_ENUM) OPCODES };

enum { OK = 0, BAD_OP = 2, BAD_PARAM = 3, BAD_RES_STATE = 9, BAD_QP_STATE = 0x10 };
// Places in BAR0. Only the last two are fixed by the driver.
enum {
  ERROR_BUFFER = 0x1f000,
  CLOCK = 0x78000,
  MSIX_TABLE = 0x7c000,
  MSIX_PBA = 0x7d000,
  CLEAR_INT = 0xf00d8,
  HCR = 0x80680,
  RESET = 0xf0010
};
enum { HCR_BYTES = 28, HCR_TOGGLE = 1 << 21, HCR_EVENT = 1 << 22, HCR_GO = 1 << 23 };
enum { PAGE = 4096, VECTORS = 128, CONTEXT_BYTES = 248 };

typedef enum { CQ, QP, SRQ, EQ, KINDS } Kind;

typedef struct {
  uint8_t context[CONTEXT_BYTES];
  uint32_t produced;  // entries written so far, for a CQ or an EQ
  uint32_t consumed;  // a QP's sends
  uint16_t flushed_receives;
} Queue;

typedef struct {
  unsigned op, op_modifier;
  uint32_t modifier;
  uint64_t in_param, out_param;
  uint8_t in[PAGE], out[PAGE];
  size_t out_bytes;
} Command;

typedef struct {
  PCIDevice pci;
  MemoryRegion registers, uars;
  uint32_t uar_mib, cqe_bytes;
  uint16_t part;
  bool blueflame, clock;
  char* ledger_path;

  uint8_t hcr[HCR_BYTES];
  GHashTable* icm;            // page number in the adapter's context memory -> guest address
  GHashTable* queues[KINDS];  // number -> Queue
  uint64_t mtt_base;
  uint32_t command_eq, port_capabilities;
  unsigned cqe_stride;

  uint64_t bytes[KINDS];  // of all live queues
  Ledger ledger;
} Adapter;

#define KEY(n) GSIZE_TO_POINTER(n)

// queues.c
uint64_t work_queue_bytes(uint8_t logs);
Queue* find(Adapter* a, Kind kind, uint32_t number);
Queue* adopt(Adapter* a, Kind kind, uint32_t number, const uint8_t* context);
int release(Adapter* a, Kind kind, uint32_t number);
void merge_qp(uint8_t* context, const uint8_t* update, unsigned op, uint32_t optional);
void resize_cq(Adapter* a, Queue* cq, const uint8_t* update);
void write_ledger(Adapter* a);

// rings.c
uint32_t ring_entries(const Queue* ring);
uint64_t buffer_address(Adapter* a, const uint8_t* pages, uint64_t offset);
void post_completion(Adapter* a, Queue* cq, const uint8_t entry[32]);
void ring_mark(Adapter* a, const Queue* ring, unsigned stride, uint32_t n, bool is_new, uint8_t opcode);
void ring_empty(Adapter* a, const Queue* ring, unsigned stride);
void announce_completion(Adapter* a, uint16_t token, uint8_t status, uint64_t out_param);
void map_icm(Adapter* a, const uint8_t* entry, unsigned entries);

// transport.c
void run_sends(Adapter* a, uint32_t qpn);
void flush_receives(Adapter* a, uint32_t qpn);

// identity.c
uint16_t own_lid(const Adapter* a);
void query_firmware(uint8_t* out);
void query_capabilities(Adapter* a, uint8_t* out);
void answer_mad(Adapter* a, const uint8_t* in, uint8_t* out);

// commands.c
void run_command(Adapter* a);
