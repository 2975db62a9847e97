"""One sampler a file, and the driver that runs their chains."""
