"""The fused CPU kernels."""
