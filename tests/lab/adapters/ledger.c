#include "ledger.h"

static int by_name(const void* left, const void* right, void* unused) { return strcmp(left, right); }

bool ledger_open(Ledger* ledger, const char* path, Error** error) {
  ledger->lines = g_tree_new_full(by_name, NULL, g_free, NULL);
  ledger->file = path ? qemu_create(path, O_WRONLY | O_TRUNC, 0644, error) : -1;
  return !path || ledger->file >= 0;
}

void ledger_set(Ledger* ledger, const char* name, const char* suffix, uint64_t value) {
  g_tree_insert(ledger->lines, g_strconcat(name, suffix, NULL), GSIZE_TO_POINTER(value));
}

void ledger_count(Ledger* ledger, const char* group, const char* name, unsigned number) {
  char* line = name ? g_strdup_printf("%s.%s", group, name) : g_strdup_printf("%s.0x%x", group, number);
  size_t count = GPOINTER_TO_SIZE(g_tree_lookup(ledger->lines, line));
  g_tree_insert(ledger->lines, line, GSIZE_TO_POINTER(count + 1));
}

// Fixed widths mean that the file never shrinks, so it can be overwritten in place.
static gboolean append_line(void* name, void* value, void* text) {
  g_string_append_printf(text, "%s %12zu\n", (const char*)name, GPOINTER_TO_SIZE(value));
  return false;
}

void ledger_write(const Ledger* ledger) {
  if (ledger->file < 0) return;
  g_autoptr(GString) text = g_string_new("");
  g_tree_foreach(ledger->lines, append_line, text);
  if (pwrite(ledger->file, text->str, text->len, 0) < 0) perror("ledger");
}
