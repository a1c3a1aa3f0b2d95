// Floating-point numbers as text.
#pragma once

#include "base/buffer.h"

namespace walsift {

// As PostgreSQL prints them with extra_float_digits above 0.
void append_float(Buffer& out, float value);
void append_float(Buffer& out, double value);

}  // namespace walsift
