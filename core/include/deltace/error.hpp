#pragma once

#include <stdexcept>
#include <string>

namespace deltace {

/// Base of everything that the core throws on bad input.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A model, or its file, cannot be used.
struct ModelError : Error {
  using Error::Error;
};

/// A structure cannot be evaluated.
struct StructureError : Error {
  using Error::Error;
};

/// The evaluation failed at one atom, or at a pair. `what()` is the cause alone, as in "are 0 Å
/// apart": each front end puts its own names for the atoms before it.
struct AtomError : Error {
  AtomError(int first, int second, const std::string& cause)
      : Error(cause), atom(first), neighbour(second) {}
  int atom;
  int neighbour;  ///< -1 if only one atom is at fault.
};

}  // namespace deltace
