// Civetweb's one source file, and the functions that its interface lacks.

// Each of its threads wakes this often to see whether it is to stop.
static _Thread_local int milliseconds_between_wakes = 2000;
#define SOCKET_TIMEOUT_QUANTUM milliseconds_between_wakes

#include <civetweb.c>

int mg_get_socket(const struct mg_connection* connection) { return connection->client.sock; }

// For the thread that accepts connections, whose wakes would be a tenth of an idle agent's CPU time.
void mg_sleep_soundly(void) { milliseconds_between_wakes = 3600 * 1000; }

// That thread then needs this, just before mg_stop.
void mg_wake_listeners(const struct mg_context* context) {
  for (unsigned index = 0; index < context->num_listening_sockets; ++index)
    shutdown(context->listening_sockets[index].sock, SHUT_RDWR);
}
