#pragma once

#include "deltace/describer.hpp"

namespace deltace {

/// Where the kernel adds the results of a view of atoms. The centres' pairs are filled in already.
struct DescriptorRows {
  Descriptors out;
  size_t row_size;
  const int64_t* owners;  ///< For each atom of the view, its index in `out`.
};

}  // namespace deltace
