"""The engine on a data folder, with no broker."""
