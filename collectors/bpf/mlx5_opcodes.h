// The firmware commands with which DEVX makes and changes objects, from include/linux/mlx5/mlx5_ifc.h. For C
// and C++.
#pragma once

enum mlx5_opcode {
  MLX5_CREATE_MKEY = 0x200,
  MLX5_CREATE_CQ = 0x400,
  MLX5_CREATE_QP = 0x500,
  MLX5_RST2INIT_QP = 0x502,
  MLX5_INIT2RTR_QP = 0x503,
  MLX5_RTR2RTS_QP = 0x504,
  MLX5_2ERR_QP = 0x507,
  MLX5_2RST_QP = 0x50a,
  MLX5_CREATE_SRQ = 0x700,
  MLX5_CREATE_XRC_SRQ = 0x705,
  MLX5_CREATE_DCT = 0x710,  // A DC target, which takes a QP number.
  MLX5_CREATE_XRQ = 0x717,
  MLX5_ALLOC_PD = 0x800,
  MLX5_CREATE_RMP = 0x90c,  // An ordinary SRQ.
};
