"""How events and the passing of time change users' sessions."""
