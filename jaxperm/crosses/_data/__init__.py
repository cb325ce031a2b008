"""Tables of codes: making, checking, storing and splitting them."""
