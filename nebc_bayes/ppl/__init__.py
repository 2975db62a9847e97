"""The DDD in NumPyro programs: the statement, and the kernels that sample it."""
