// Stands in for the header that LAMMPS' headers include. It declares no function: one MPI call
// would tie the plugin to one MPI library, and crash in a LAMMPS built with another.
#pragma once

using MPI_Comm = int;
