// Stage 6: Clebsch–Gordan products of blocks. The kernels are compiled in coupling.cpp.
#pragma once

#include "../plan.hpp"
#include "simd.hpp"

namespace deltace::DELTACE_ISA {

/// Sets each link's block of `products` from its blocks of `lefts` and `rights`.
void couple(const CouplingRun& run, const Vector* lefts, const Vector* rights, Vector* products);

/// Adds the gradient by each link's product to the gradients by its two factors.
void couple_reverse(const CouplingRun& run, const Vector* values, Vector* gradients);

/// Takes the gradients by all nodes back to the densities.
inline void reverse_couplings(const SitePlan& plan, const Vector* values, Vector* gradients) {
  for (size_t k = plan.couplings.size(); k-- > 0;) {
    couple_reverse(plan.couplings[k], values, gradients);
  }
}

}  // namespace deltace::DELTACE_ISA
