// Between ASE's atomic numbers and Voigt order, and the core's sites and virials.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "deltace/error.hpp"
#include "deltace/model.hpp"

namespace deltace::python {

/// The core's virial components in ASE's order: xx yy zz yz xz xy.
inline void to_voigt(double* virial) { std::swap(virial[3], virial[5]); }

class Elements {
 public:
  /// `symbols` are the chemical symbols by atomic number. `holder` is what has these elements.
  Elements(const std::vector<std::string>& elements, std::vector<std::string> symbols,
           const std::string& holder)
      : symbols_(std::move(symbols)),
        site_of_number_(symbols_.size(), -1),
        refusal_("is not an element of the " + holder + ", which has ") {
    for (size_t site = 0; site < elements.size(); ++site) {
      const std::string& element = elements[site];
      const auto found = std::find(symbols_.begin(), symbols_.end(), element);
      if (found != symbols_.end()) site_of_number_[found - symbols_.begin()] = int(site);
      refusal_ += (site ? ", " : "") + element;
    }
  }

  Elements(const Sites& sites, std::vector<std::string> symbols)
      : Elements(names_of(sites), std::move(symbols), "model") {}

  /// Throws AtomError for an element that the model lacks.
  void find_sites(const int64_t* numbers, int count, int* sites) const {
    for (int atom = 0; atom < count; ++atom) {
      const uint64_t number = numbers[atom];
      sites[atom] = number < symbols_.size() ? site_of_number_[number] : -1;
      if (sites[atom] >= 0) continue;
      throw AtomError(atom, -1, refusal_);
    }
  }

  /// The cause, after the indices and elements of the atoms at fault, if any.
  std::string describe(const AtomError& error, const int64_t* numbers) const {
    const auto name = [&](int atom) {
      const uint64_t number = numbers[atom];
      return std::to_string(atom) + " (" + (number < symbols_.size() ? symbols_[number] : "?") +
             ") ";
    };
    const auto [low, high] = std::minmax(error.atom, error.neighbour);
    if (high < 0) return error.what();
    return (low < 0 ? "atom " + name(high) : "atoms " + name(low) + "and " + name(high)) +
           error.what();
  }

 private:
  static std::vector<std::string> names_of(const Sites& sites) {
    std::vector<std::string> names;
    for (const Site& site : sites) names.push_back(site.element);
    return names;
  }

  std::vector<std::string> symbols_;
  std::vector<int> site_of_number_;
  std::string refusal_;
};

}  // namespace deltace::python
