"""Networks, augmentation, losses, export and the simulator."""
