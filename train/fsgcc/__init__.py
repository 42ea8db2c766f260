"""CNN FS-GCC: its U-Net, the model for any spacing, and the experiments of its paper."""
