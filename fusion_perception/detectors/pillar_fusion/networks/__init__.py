"""The networks as torch modules. Only training, export and the torch backend import these."""
