// The PCI function: its BARs, its properties and its registration with QEMU.
#include "adapter.h"

#include "hw/pci/msix.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/units.h"

static void reset(DeviceState* device) {
  Adapter* a = (Adapter*)device;
  memset(a->hcr, 0, sizeof a->hcr);
  a->port_capabilities = 0;
  memset(a->bytes, 0, sizeof a->bytes);
  g_hash_table_remove_all(a->icm);
  for (Kind kind = 0; kind < KINDS; kind++) g_hash_table_remove_all(a->queues[kind]);
}

// Zero is the good answer everywhere else: no owner, semaphore free, no fatal error.
static uint64_t read_register(void* opaque, hwaddr at, unsigned size) {
  return at - HCR < HCR_BYTES ? (uint32_t)ldl_be_p(((Adapter*)opaque)->hcr + (at - HCR)) : 0;
}

static void write_register(void* opaque, hwaddr at, uint64_t value, unsigned size) {
  Adapter* a = opaque;
  if (at == RESET) reset(opaque);
  if (at - HCR < HCR_BYTES) stl_be_p(a->hcr + (at - HCR), value);
  if (at == HCR + 24 && value & HCR_GO) run_command(a);
}

static uint64_t read_uar(void* opaque, hwaddr at, unsigned size) { return 0; }

// A program writes its QP's number to the send doorbell, or copies its request to a BlueFlame register of 256
// bytes. The copy has that number at the same place in its second word.
static void write_uar(void* opaque, hwaddr at, uint64_t value, unsigned size) {
  enum { SEND_DOORBELL = 0x14 };
  Adapter* a = opaque;
  if (at < a->uar_mib * MiB ? at % PAGE == SEND_DOORBELL : at % 256 == 4) run_sends(a, value >> 8);
}

static const MemoryRegionOps register_ops = {
    .read = read_register, .write = write_register, .endianness = DEVICE_BIG_ENDIAN, .valid = {4, 4}};
static const MemoryRegionOps uar_ops = {
    .read = read_uar, .write = write_uar, .endianness = DEVICE_BIG_ENDIAN, .valid = {1, 8}, .impl = {4, 4}};

static void realize(PCIDevice* pci, Error** error) {
  Adapter* a = (Adapter*)pci;
  if (!is_power_of_2(a->uar_mib) || a->uar_mib > 256)
    return error_setg(error, "uar_mib must be 1, 2, 4 ... 256");
  if (a->cqe_bytes != 32 && a->cqe_bytes != 64) return error_setg(error, "cqe_bytes must be 32 or 64");
  if (!ledger_open(&a->ledger, a->ledger_path, error)) return;

  pci_config_set_device_id(pci->config, a->part);
  memory_region_init_io(&a->registers, OBJECT(a), &register_ops, a, "connectx3-registers", MiB);
  // Each UAR page has a BlueFlame page, one UAR area further up.
  memory_region_init_io(&a->uars, OBJECT(a), &uar_ops, a, "connectx3-uars", a->uar_mib * MiB << a->blueflame);
  pci_register_bar(pci, 0, PCI_BASE_ADDRESS_MEM_TYPE_64, &a->registers);
  pci_register_bar(pci, 2, PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH, &a->uars);
  if (msix_init(pci, VECTORS, &a->registers, 0, MSIX_TABLE, &a->registers, 0, MSIX_PBA, 0, error)) return;
  for (int i = 0; i < VECTORS; i++) msix_vector_use(pci, i);

  a->icm = g_hash_table_new(NULL, NULL);
  for (Kind kind = 0; kind < KINDS; kind++) a->queues[kind] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  write_ledger(a);
}

static Property properties[] = {
    DEFINE_PROP_UINT32("uar_mib", Adapter, uar_mib, 4),
    DEFINE_PROP_BOOL("blueflame", Adapter, blueflame, true),
    DEFINE_PROP_BOOL("clock", Adapter, clock, true),
    DEFINE_PROP_UINT32("cqe_bytes", Adapter, cqe_bytes, 64),
    DEFINE_PROP_UINT16("part", Adapter, part, 0x1003),
    DEFINE_PROP_STRING("ledger", Adapter, ledger_path),
    DEFINE_PROP_END_OF_LIST(),
};

static void init_class(ObjectClass* class, void* unused) {
  PCIDeviceClass* pci = PCI_DEVICE_CLASS(class);
  DeviceClass* device = DEVICE_CLASS(class);
  pci->realize = realize, pci->vendor_id = 0x15b3, pci->class_id = 0x0207;
  device->reset = reset, device->hotpluggable = false;
  device_class_set_props(device, properties);
}

__attribute__((constructor)) static void register_model(void) {
  static InterfaceInfo interfaces[] = {{INTERFACE_CONVENTIONAL_PCI_DEVICE}, {}};
  static const TypeInfo type = {.name = "connectx3",
                                .parent = TYPE_PCI_DEVICE,
                                .instance_size = sizeof(Adapter),
                                .class_init = init_class,
                                .interfaces = interfaces};
  type_register_static(&type);
}
