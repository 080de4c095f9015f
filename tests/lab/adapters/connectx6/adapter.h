// A ConnectX-6 with one active InfiniBand port, modelled as far as mlx5_core, mlx5_ib and libmlx5 need to
// create and destroy resources, and to fail a send. No packet moves. docs/development/lab.md says which
// answers are invented.
#pragma once

#include "fields.h"
#include "hw/pci/pci.h"
#include "ledger.h"

// These numbers are in kernel headers that do not compile outside the kernel.
enum { OK, BAD_OPCODE = 2, BAD_PARAMETER = 3, BAD_RESOURCE = 5, LIMITS_EXCEEDED = 8, BAD_QP_STATE = 0x10 };
enum { ANY = -1, RST, INIT, RTR, RTS, ERR = 6 };  // QP states
enum { NO_USER_INDEX = 0xffffff };
enum { CAP_GENERAL, CAP_ATOMIC = 3, CAP_DEBUG = 13 };

enum { EVENT_COMPLETION, EVENT_COMMAND = 10, EVENT_PAGES };
enum { CQE_SEND = 0, CQE_RESIZE = 5, CQE_SEND_ERROR = 13, CQE_RECEIVE_ERROR };
enum { WQE_NOP = 0, WQE_WRITE = 8, WQE_UMR = 0x25 };

enum { PAGE = 4096, OWN_PAGES = 4, VECTORS = 64, CLOCK_KHZ = 156250, MAILBOX = 512 };

typedef enum { UAR, UCTX, PD, CQ, QP, SRQ, XRC_SRQ, MKEY, UMEM, SQ, EQ, XRCD, TD, Q_COUNTER, KINDS } Kind;

// All kinds are alike on the wire: the number is in bytes 9 to 11 of a command or its reply, and a query
// returns the context at the offset where the create command had it. So a resource is its create command,
// kept.
typedef struct {
  uint32_t id, position;  // entries written (EQ, CQ) or consumed (QP, SQ)
  uint16_t flushed_receives;
  uint32_t timeouts, exhausted, send_flushes, receive_flushes;  // a counter set's counts
  bool armed;
  size_t size;
  u8* box;
} Resource;

typedef struct {
  GHashTable* live;
  uint32_t first, end, next;
  uint32_t shift;  // a number is its place in the pool, shifted left by this
  uint32_t devx;   // how many of the live ones were made through DEVX
  uint64_t bytes;
} Pool;

typedef struct {
  PCIDevice pci;
  MemoryRegion bar;
  uint64_t bar_size;
  uint32_t reserved_uars, boot_pages, pages_per_qp;
  u8 log_max_qp, log_max_cq, log_max_mkey;
  bool write_combining, umr, loopback;
  char* ledger_path;

  Ledger ledger;
  Pool pools[KINDS];
  uint64_t command_queue;
  GArray* pages;  // the addresses of the host's pages, as the driver wrote them
  bool awaits_pages, uar_4k;
  u8 log_uar_page;  // a page of the host is 4 KiB shifted left by this
  uint32_t command_eq, page_eq, health, doorbell, port_capabilities;
  char description[64];
} Adapter;

typedef struct {
  u8 type, opcode, syndrome, vendor_error;
  uint32_t number, user_index;  // of the queue
  uint16_t wqe;
} Completion;

// Both boxes are at least a page long, so fixed layouts need no length checks.
typedef struct {
  u8 *in, *out;
  size_t in_size, out_size;
  uint32_t opcode, modifier, id;
  Kind kind;
  int from, to;  // QP states
} Command;

// Carries out one command, and returns its status.
typedef int Handler(Adapter* a, Command* c);

// resources.c
void init_pools(Adapter* a);
void size_uar_pool(Adapter* a);
void write_ledger(Adapter* a);
Resource* find(Adapter* a, Kind kind, uint32_t id);
bool is_devx(Kind kind, const u8* box);
void keep(Resource* r, const Command* c);
uint64_t receive_bytes(const u8* qpc);
unsigned cqe_bytes(const u8* cqc);
uint64_t buffer_bytes(Kind kind, const u8* box);
Handler enable, create, destroy, query;

// rings.c
void hand_over(Adapter* a, uint64_t address, const u8 entry[64]);
void post_event(Adapter* a, uint32_t eqn, u8 type, uint32_t value);
uint64_t locate_in_umem(Adapter* a, uint32_t id, uint64_t offset);
uint64_t locate_in_qp(Adapter* a, const Resource* qp, uint64_t offset);
void post_completion(Adapter* a, Resource* cq, Completion what);
void arm_cq(Adapter* a, uint32_t cqn, uint32_t consumed);
void ring_send_queue(Adapter* a, uint32_t number, uint16_t last);

// transport.c
void run_programs_sends(Adapter* a, Resource* qp, uint16_t last);
void flush_receives(Adapter* a, Resource* qp);
Handler query_counters;

// pages.c
void request_pages(Adapter* a);
Handler query_pages, manage_pages;

// capabilities.c
Handler query_issi, query_keys, query_board, query_capabilities, set_capabilities;

// port.c
uint16_t own_lid(const Adapter* a);
Handler query_port, query_nic_port, query_gid, query_pkey, modify_port;

// modify.c
Handler modify_qp, modify_cq, modify_srq;

// registers.c
Handler access_register;

// commands.c
void run_slot(Adapter* a, unsigned slot);
