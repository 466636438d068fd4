"""The eager operators. Each takes Tensors or arrays, and returns a Tensor without waiting for the device."""
