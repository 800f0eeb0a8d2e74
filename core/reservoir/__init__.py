"""The paper's network, and the features, readout and mixer that turn it into a forecast."""
