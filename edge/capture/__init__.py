"""Audio from ALSA devices and files, as blocks at the pipeline's rate."""
