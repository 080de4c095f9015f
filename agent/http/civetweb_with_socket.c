// Civetweb's one source file, and a function that its interface lacks.
#include <civetweb.c>

int mg_get_socket(const struct mg_connection* connection) { return connection->client.sock; }
