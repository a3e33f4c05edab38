"""A run as data: its story, the file that holds it, and replay."""
