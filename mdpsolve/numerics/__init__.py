"""Arrays in, arrays out: kernels and threads, sparse rows, graphs and linear solvers."""
