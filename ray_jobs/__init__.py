"""Where sweeps run: the command line, the Python API, Ray Tune and Ray Train."""
