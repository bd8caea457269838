// Whether the running LAMMPS lays out its classes as the headers of this build do. The version
// does not tell: updates of one release differ.
#pragma once

namespace LAMMPS_NS {
class Comm;
class LAMMPS;
class NeighList;
}  // namespace LAMMPS_NS

namespace deltace {

/// How the host's Pair class differs, or null if it does not.
const char* pair_mismatch(LAMMPS_NS::LAMMPS* lammps);

/// Likewise for Compute.
const char* compute_mismatch(LAMMPS_NS::LAMMPS* lammps);

/// Whether a built list reads the same through its fields as through LAMMPS' C interface.
bool list_matches(LAMMPS_NS::LAMMPS* lammps, const LAMMPS_NS::NeighList& list);

/// Whether the virtual function that sends a pair style's ghosts home is where our headers have it.
bool comm_matches(const LAMMPS_NS::Comm& comm);

}  // namespace deltace
