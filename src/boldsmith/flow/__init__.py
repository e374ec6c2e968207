"""Flow matching: noise paths, the loss, guidance and solvers. Time runs from data at 0 to noise at 1."""
