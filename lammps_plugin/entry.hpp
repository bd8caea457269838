// What the loader and the styles' library say to each other, in terms that any compiler and
// any LAMMPS share.
#pragma once

namespace deltace {

inline constexpr char kRemedy[] =
    "Build the plugin for this LAMMPS with `deltace plugin --lmp LMP --build LAMMPS_SOURCE`, or "
    "use the LAMMPS that deltace's `lammps` extra brings.";

}  // namespace deltace

/// A new pair style, or null with `*mismatch` set to how this LAMMPS differs from its headers.
extern "C" [[gnu::visibility("default")]] void* deltace_new_pair(void* lammps,
                                                                 const char** mismatch);

/// Likewise a compute, from the words of its command.
extern "C" [[gnu::visibility("default")]] void* deltace_new_compute(void* lammps,
                                                                    const char** mismatch,
                                                                    int count, char** words);
