// The launch that comes before a paired kernel's.
#pragma once

#include "launch.h"

namespace vsa::wgmma {

// Returns the same arguments, with their seats filled or else null.
Forward match_tiles(Forward args, cudaStream_t stream);

}  // namespace vsa::wgmma
