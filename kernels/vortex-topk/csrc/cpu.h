// The CPU kernel.
#pragma once

#include "problem.h"

namespace vortex_topk {

void select_rows_on_cpu(const Problem& p, int64_t first_row, int64_t end_row);

}  // namespace vortex_topk
