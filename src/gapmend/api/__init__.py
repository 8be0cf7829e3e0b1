"""The Python interface: data frames and arrays in, the same kind out."""
