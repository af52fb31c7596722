"""From pictures and arrays of any kind to the bytes that a network reads."""
