// What the adapter says about itself and its port.
#include "adapter.h"

void query_firmware(uint8_t* out) {
  stw_be_p(out, 16);                                                  // pages of host memory wanted
  stw_be_p(out + 2, 2), stw_be_p(out + 6, 42), stw_be_p(out + 4, 0);  // version 2.42.0
  out[0x0b] = 3, out[0x0f] = 4;  // interface revision, log commands in flight
  stq_be_p(out + 0x20, CLEAR_INT);
  stq_be_p(out + 0x30, ERROR_BUFFER), stl_be_p(out + 0x38, 16);
  stq_be_p(out + 0x50, CLOCK);
}

void query_capabilities(Adapter* a, uint8_t* out) {
  // Mostly logarithms. The driver sizes its QP, CQ, SRQ and MR tables itself and only subtracts our reserves.
  // clang-format off
  static const uint8_t fixed[256] = {
    [0x10] = 14, [0x11] = 14, [0x19] = 22,             // depth of an SRQ, a QP, a CQ
    [0x12] = 6, [0x13] = 24,                           // QPs: reserved, most
    [0x14] = 6 << 4, [0x15] = 23,                      // SRQs
    [0x1a] = 7, [0x1b] = 24,                           // CQs
    [0x22] = 8, [0x1d] = 24, [0x20] = 4 << 4,          // MRs, and reserved MTTs
    [0x1e] = 2, [0x1f] = 9,                            // EQs
    [0x64] = 4 << 4, [0x65] = 23,                      // PDs
    [0x29] = 7, [0x2b] = 7, [0x2f] = 26,               // RDMA reads in flight
    [0x35] = 15, [0x37] = 1, [0x38] = 30,              // ACK delay, ports, message size
    [0x48] = 1 << 4, [0x4b] = 12,                      // reserved UARs (the driver raises it to 128), page size
    [0x4d] = 9, [0x4e] = 3,                            // BlueFlame registers: size, per page
    [0x51] = 32, [0x55] = 32, [0x6b] = 128,            // send and receive gather entries, counter sets
    [0x96] = 0x0c, [0x97] = 0xc0, [0x9a] = 1,          // fast registration, invalidation, the reserved L_Key
    [0x9d] = 2,                                        // hw_counters for each port
  };
  // clang-format on
  // RDMA read state, QP, auxiliary, alternate path, EQ, CQ, SRQ, cMPT, MTT and dMPT entries in context memory
  static const uint16_t entry_bytes[] = {32, 256, 128, 64, 128, 128, 128, 64, 8, 64};
  enum { RC_UC_UD = 7, SRQS = 1 << 6, ATOMICS = 1 << 18 };
  const uint64_t counter_sets = 1ull << 48, long_cqes = 1ull << 62;

  memcpy(out, fixed, sizeof fixed);
  stq_be_p(out + 0x40, RC_UC_UD | SRQS | ATOMICS | counter_sets | (a->cqe_bytes == 64 ? long_cqes : 0));
  out[0x49] = ctz32(a->uar_mib), out[0x4c] = a->blueflame << 7, out[0xc1] = a->clock << 7;
  stw_be_p(out + 0x52, 1008), stw_be_p(out + 0x56, 512);  // largest send and receive descriptor
  for (int i = 0; i < ARRAY_SIZE(entry_bytes); i++) stw_be_p(out + 0x80 + 2 * i, entry_bytes[i]);
  stq_be_p(out + 0xa0, 1ull << 40);  // context memory it can address
}

uint16_t own_lid(const Adapter* a) { return a->pci.devfn; }

// Answers as if a subnet manager had brought the port up. Whatever is not named here, counters included, is
// zero.
void answer_mad(Adapter* a, const uint8_t* in, uint8_t* out) {
  enum {
    PERFORMANCE = 4,
    CLASS_INFO = 1,
    NODE_NAME = 0x10,
    NODE_INFO = 0x11,
    GUIDS = 0x14,
    PORT_INFO = 0x15,
    PKEYS = 0x16
  };
  uint64_t guid = 0x0200c30000000000 | a->pci.devfn << 8;  // locally administered, and different in each slot
  unsigned attribute = lduw_be_p(in + 16), block = lduw_be_p(in + 22);
  uint8_t* data = out + 64;

  memcpy(out, in, 64);
  out[3] = 0x81;  // GetResp
  if (in[1] == PERFORMANCE) {
    if (attribute == CLASS_INFO) stw_be_p(data + 2, 1 << 9);  // 64-bit counters
    return;
  }
  switch (attribute) {
    case NODE_NAME:
      strcpy((char*)data, "ConnectX-3 model");
      break;
    case GUIDS:
      stq_be_p(data, block ? 0 : guid + 1);
      break;
    case PKEYS:
      stw_be_p(data, block ? 0 : 0xffff);
      break;
    case NODE_INFO:
      data[0] = data[1] = data[2] = data[3] = 1;  // versions, channel adapter, ports
      stq_be_p(data + 4, guid), stq_be_p(data + 12, guid), stq_be_p(data + 20, guid + 1);
      stw_be_p(data + 30, a->part), stl_be_p(data + 36, 1 << 24 | 0x02c9);  // port 1, vendor
      break;
    case PORT_INFO:
      stq_be_p(data + 8, 0xfe80ull << 48), stw_be_p(data + 16, own_lid(a)),
          stw_be_p(data + 18, 1);  // prefix, LID, SM's LID
      stl_be_p(data + 20, a->port_capabilities | 1 << 14);
      data[31] = 2, data[35] = 4 << 4,
      data[62] = 1 << 4;                // 4X FDR; bit 14 above makes the extended speed count
      data[32] = 4, data[33] = 5 << 4;  // active, link up
      data[36] = 5 << 4, data[41] = 5, data[37] = 4 << 4;  // MTU 4096, 8 lanes
      data[50] = 32, data[51] = 18;                        // GUIDs, subnet timeout
      break;
  }
}
