// Reads and writes the fields of mlx5 commands by the names in the kernel's mlx5_ifc.h.
#pragma once

#include "qemu/osdep.h"

#include "qemu/bitops.h"

typedef uint8_t u8;
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#include "mlx5/mlx5_ifc.h"

// mlx5_ifc.h spends one byte per bit, so offsetof and sizeof count bits.
#define AT(type, field) offsetof(struct mlx5_ifc_##type##_bits, field)
#define BITS(type, field) AT(type, field), sizeof(((struct mlx5_ifc_##type##_bits*)0)->field)
#define BYTES(type) (sizeof(struct mlx5_ifc_##type##_bits) / 8)
#define PTR(type, p, field) ((u8*)(p) + AT(type, field) / 8)
#define GET(type, p, field) get_bits(p, BITS(type, field))
#define SET(type, p, field, value) set_bits(p, BITS(type, field), value)
#define OP(name) MLX5_CMD_OP_##name

static inline uint64_t get_bits(const u8* p, size_t at, size_t width) {
  uint64_t value = 0;
  for (; width--; at++) value = value << 1 | (p[at / 8] >> (7 - at % 8) & 1);
  return value;
}

static inline void set_bits(u8* p, size_t at, size_t width, uint64_t value) {
  for (at += width - 1; width--; at--, value >>= 1)
    p[at / 8] = deposit32(p[at / 8], 7 - at % 8, 1, value & 1);
}

#define QPC(box) PTR(create_qp_in, box, qpc)
#define CQC(box) PTR(create_cq_in, box, cq_context)
#define EQC(box) PTR(create_eq_in, box, eq_context_entry)
#define RMP_WQ(box) PTR(create_rmp_in, box, ctx.wq)

// A modify command fills in only part of a context: the fields its opcode implies, and those its mask names.
typedef struct {
  size_t at, width;
  uint32_t opcode;
  uint64_t mask;
} Field;

static inline void merge(u8* to, const u8* from, const Field* f, uint32_t opcode, uint64_t mask) {
  for (; f->width; f++)
    if ((f->opcode && f->opcode == opcode) || f->mask & mask)
      for (size_t bit = f->at; bit < f->at + f->width; bit++) set_bits(to, bit, 1, get_bits(from, bit, 1));
}
