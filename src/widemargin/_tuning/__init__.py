"""The warm-started search for C and gamma."""
