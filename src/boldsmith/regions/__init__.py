"""DSFM: region time series by wavelets, block DCT and spectral flow matching."""
