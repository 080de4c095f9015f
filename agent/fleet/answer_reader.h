// Reads what a node replied at /api/v1/failures. It trusts nothing in it.
#pragma once

#include "agent/client/http_client.h"
#include "analysis/job/node_answer.h"

namespace verbscope {

// Its `node` is the name that the agent gives itself, if any. Only `keeps_json` fills the fields of that
// name.
NodeAnswer read_answer(const Result<HttpReply>& reply, bool keeps_json);

// Printable, on one line, and cut to about that length.
std::string bounded_text(std::string_view text, size_t most_bytes);

}  // namespace verbscope
