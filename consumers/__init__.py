"""From bytes to events, and the two transports that commit them."""
