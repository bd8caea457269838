#pragma once

#include "deltace/model.hpp"

namespace deltace {

/// As `validate`, for one site whose neighbours have these elements.
void validate_site(const Site& site, const std::vector<std::string>& elements);

}  // namespace deltace
