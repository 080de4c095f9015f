// The ledger: an adapter's own account of what it holds and was asked, to check the agent against.
// It is a file of "name value" lines.
#pragma once

#include "qemu/osdep.h"

typedef struct {
  int file;  // Negative when no ledger is kept.
  GTree* lines;
} Ledger;

// `path` may be null, and then nothing is kept.
bool ledger_open(Ledger* ledger, const char* path, Error** error);

void ledger_set(Ledger* ledger, const char* name, const char* suffix, uint64_t value);

// Adds one to the line "group.name", or to "group.0xNUMBER" when `name` is null.
void ledger_count(Ledger* ledger, const char* group, const char* name, unsigned number);

// Models call this before a command completes, so a reader never has to wait.
void ledger_write(const Ledger* ledger);
