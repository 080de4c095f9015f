// The PCI function: its BAR, its properties and its registration with QEMU.
#include "adapter.h"

#include "hw/pci/msix.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/timer.h"
#include "qemu/units.h"

enum { FW_REV, CMDIF_REV = 4, CMDQ_HIGH = 0x10, CMDQ_LOW = 0x14, CMD_DOORBELL = 0x18 };  // offsets in BAR0
enum { TIMER_HIGH = 0x1000, TIMER_LOW = 0x1004, HEALTH = 0x1010, MSIX_TABLE = 0x2000, MSIX_PBA = 0x3000 };
enum { CQ_DOORBELL = 0x20, SEND_DOORBELLS = 0x800 };  // offsets in a UAR

static uint64_t read_bar(void* opaque, hwaddr offset, unsigned size) {
  Adapter* a = opaque;
  uint64_t ticks = muldiv64(qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), CLOCK_KHZ, 1000000);
  switch (offset) {
    case FW_REV:
      return 99 << 16 | 20;  // 20.99.0: the family's major number and a made-up minor
    case CMDIF_REV:
      return 5 << 16;
    case CMDQ_LOW:
      return 5 << 4 | 6;  // 32 entries of 64 bytes
    case TIMER_HIGH:
      return ticks >> 32;
    case TIMER_LOW:
      return (uint32_t)ticks;
    case HEALTH:
      return ++a->health % 0xffffff;  // the driver declares a firmware dead whose counter stands still
    default:
      return 0;
  }
}

static void write_bar(void* opaque, hwaddr offset, uint64_t value, unsigned size) {
  Adapter* a = opaque;
  if (offset == CMDQ_HIGH) a->command_queue = deposit64(a->command_queue, 32, 32, value);
  if (offset == CMDQ_LOW) a->command_queue = deposit64(a->command_queue, 0, 32, value & -PAGE);
  if (offset == CMD_DOORBELL)
    for (; value; value &= value - 1) run_slot(a, ctz32(value));
  if (offset < OWN_PAGES * PAGE) return;
  // A doorbell is one 64-bit store, which arrives as two halves under one lock.
  offset %= PAGE;
  if (offset == CQ_DOORBELL + 4) arm_cq(a, value & 0xffffff, a->doorbell);
  if (offset >= SEND_DOORBELLS && offset % 256 == 4) ring_send_queue(a, value >> 8, a->doorbell >> 8);
  a->doorbell = value;
}

static const MemoryRegionOps bar_ops = {
    .read = read_bar, .write = write_bar, .endianness = DEVICE_BIG_ENDIAN, .valid = {1, 8}, .impl = {4, 4}};

static void realize(PCIDevice* pci, Error** errp) {
  Adapter* a = (Adapter*)pci;
  if (!is_power_of_2(a->bar_size) || a->reserved_uars < OWN_PAGES || a->reserved_uars >= a->bar_size / PAGE)
    return error_setg(errp, "bar must be a power of two, and reserved_uars from %d to below its pages",
                      OWN_PAGES);
  if (a->log_max_qp > 23 || a->log_max_cq > 24 || a->log_max_mkey > 24)
    return error_setg(errp, "log_max_qp may be 23 at most, log_max_cq and log_max_mkey 24");
  if (!ledger_open(&a->ledger, a->ledger_path, errp)) return;

  init_pools(a);
  a->pages = g_array_new(false, false, sizeof(uint64_t));
  strcpy(a->description, "ConnectX-6 model");
  write_ledger(a);

  memory_region_init_io(&a->bar, OBJECT(pci), &bar_ops, a, "connectx6", a->bar_size);
  pci_register_bar(pci, 0, PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH, &a->bar);
  if (msix_init(pci, VECTORS, &a->bar, 0, MSIX_TABLE, &a->bar, 0, MSIX_PBA, 0, errp)) return;
  for (int vector = 0; vector < VECTORS; vector++) msix_vector_use(pci, vector);
}

static Property properties[] = {
    DEFINE_PROP_SIZE("bar", Adapter, bar_size, 32 * MiB),
    DEFINE_PROP_UINT32("reserved_uars", Adapter, reserved_uars, OWN_PAGES),
    DEFINE_PROP_UINT8("log_max_qp", Adapter, log_max_qp, 18),
    DEFINE_PROP_UINT8("log_max_cq", Adapter, log_max_cq, 24),
    DEFINE_PROP_UINT8("log_max_mkey", Adapter, log_max_mkey, 24),
    DEFINE_PROP_UINT32("boot_pages", Adapter, boot_pages, 0),
    DEFINE_PROP_UINT32("pages_per_qp", Adapter, pages_per_qp, 0),
    DEFINE_PROP_BOOL("write_combining", Adapter, write_combining, true),
    DEFINE_PROP_BOOL("umr", Adapter, umr, true),
    DEFINE_PROP_BOOL("loopback", Adapter, loopback, true),
    DEFINE_PROP_STRING("ledger", Adapter, ledger_path),
    DEFINE_PROP_END_OF_LIST(),
};

static void init_class(ObjectClass* class, void* unused) {
  PCIDeviceClass* pci = PCI_DEVICE_CLASS(class);
  pci->realize = realize;
  pci->vendor_id = 0x15b3, pci->device_id = 0x101b, pci->class_id = 0x0207;
  DEVICE_CLASS(class)->hotpluggable = false;
  device_class_set_props(DEVICE_CLASS(class), properties);
}

static const TypeInfo type = {.name = "connectx6",
                              .parent = TYPE_PCI_DEVICE,
                              .instance_size = sizeof(Adapter),
                              .class_init = init_class,
                              .interfaces = (InterfaceInfo[]){{INTERFACE_CONVENTIONAL_PCI_DEVICE}, {}}};

__attribute__((constructor)) static void register_type(void) { type_register_static(&type); }
