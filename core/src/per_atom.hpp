#pragma once

#include <array>

#include "deltace/evaluator.hpp"

namespace deltace {

/// One of the arrays of PerAtom, for code that treats them alike.
struct PerAtomField {
  double* PerAtom::* array;
  size_t width;
};

/// The arrays that a centre adds to at its neighbours too.
inline constexpr std::array<PerAtomField, 4> kScatteredFields{
    {{&PerAtom::forces, 3},
     {&PerAtom::virials, 6},
     {&PerAtom::centroid_virials, 9},
     {&PerAtom::committee, kCommitteeRow}}};

inline constexpr std::array<PerAtomField, 5> kPerAtomFields{{kScatteredFields[0],
                                                             kScatteredFields[1],
                                                             kScatteredFields[2],
                                                             kScatteredFields[3],
                                                             {&PerAtom::energies, 1}}};

}  // namespace deltace
