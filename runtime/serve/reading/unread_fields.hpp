// Other servers have many more fields. A client is told of any that it set, that nothing read, and that may matter.
#pragma once

#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// A sentence for the client, or nothing. Call it once the whole request has been read.
std::string describe_unread_fields(const Fields& request);

}  // namespace strata::serve
