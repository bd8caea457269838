#pragma once

#include <sstream>
#include <string>

namespace deltace {

/// The parts written one after another, for an error message.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

}  // namespace deltace
