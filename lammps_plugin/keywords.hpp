// The words after `pair_style deltace`.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "deltace/evaluator.hpp"
#include "host.hpp"

namespace deltace {

struct Keywords {
  Vector3 field{};
  double charge = 0;
  bool potential = true;

  bool has_field() const { return field != Vector3{}; }
};

inline Keywords read_keywords(const Host& host, int count, char** words) {
  const auto number = [&](const char* word) {
    const double value = LAMMPS_NS::utils::numeric(FLERR, word, false, host.lammps);
    if (!std::isfinite(value)) host.fail_everywhere(word + std::string(" is not finite"));
    return value;
  };
  Keywords keywords;
  for (int k = 0; k < count;) {
    const std::string_view key = words[k++];
    if (key == "device" && k < count) {
      if (const std::string device = words[k++]; device != "cpu") {
        host.fail_everywhere("device " + device + " is not available: deltace runs on device cpu");
      }
    } else if (key == "field" && k + 2 < count) {
      for (double& component : keywords.field) component = number(words[k++]);
    } else if (key == "charge" && k < count) {
      keywords.charge = number(words[k++]);
    } else if (key == "potential" && k < count) {
      keywords.potential = LAMMPS_NS::utils::logical(FLERR, words[k++], false, host.lammps);
    } else {
      host.fail_everywhere(
          "expected `pair_style deltace`, then any of `field X Y Z`, `charge Q`, `potential no` "
          "and `device cpu`");
    }
  }
  return keywords;
}

}  // namespace deltace
