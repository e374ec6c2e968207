"""Transformer blocks and the networks made of them."""
